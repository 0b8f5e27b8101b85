"""Schemathesis makes requests from the server's own description, and checks each reply by it."""

import subprocess
import sys

import pytest

from tests.server.process import PATIENCE, serve
from tests.server.samples import DIGITS, SEVEN, data_of

pytestmark = pytest.mark.clients

SCHEMATHESIS = (sys.executable, "-m", "schemathesis.cli", "run", "--no-color")
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


@pytest.mark.parametrize(
    "flags", [(), ("--allow-inspect", "--allow-control")], ids=["shut", "open"]
)
def test_every_reply_is_as_described(tmp_path, flags):
    with serve(DIGITS, *flags) as server:
        options = "--checks", ",".join(CHECKS), "--seed", "0", "--max-examples", "30"
        # An unloaded model answers 503, as it should, but would then hide all other routes' faults.
        skipped = "--exclude-path-regex", "/unload$"
        run = subprocess.run(
            [*SCHEMATHESIS, f"{server.url}/openapi.json", *options, *skipped],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert run.returncode == 0, run.stdout + run.stderr
        assert server.metric("plait_requests_total", model="digits", status="400") > 30
        assert data_of(server.infer("digits", SEVEN))
        assert "Traceback" not in server.log.read_text()
