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


def fuzz(server, folder, *selection):
    options = "--checks", ",".join(CHECKS), "--seed", "0", "--max-examples", "30"
    run = subprocess.run(
        [*SCHEMATHESIS, f"{server.url}/openapi.json", *options, *selection],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize(
    "flags", [(), ("--allow-inspect", "--allow-control")], ids=["shut", "open"]
)
def test_every_reply_is_as_described(tmp_path, flags):
    with serve(DIGITS, *flags) as server:
        # Unloading comes last, since a missing model would hide all other routes' faults.
        fuzz(server, tmp_path, "--exclude-path-regex", "/unload$")
        assert server.metric("plait_requests_total", model="digits", status="400") > 30
        assert data_of(server.infer("digits", SEVEN))
        fuzz(server, tmp_path, "--include-path-regex", "/unload$")
        assert server.infer("digits", SEVEN).status_code == (404 if flags else 200)
        assert "Traceback" not in server.log.read_text()
