"""The wheel is enough: a fresh environment that has only its dependencies serves the examples."""

import subprocess
import sys
import venv
import zipfile

import pytest

from tests.server.process import serve
from tests.server.samples import ROOT, SEVEN, assert_reads_digits, data_of

pytestmark = pytest.mark.zoo


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True)


def test_a_wheel_serves_the_examples(tmp_path):
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        top_level = {name.split("/")[0] for name in archive.namelist() if "dist-info" not in name}
    assert top_level == {"plait", "plait_server"}

    venv.create(tmp_path / "env", with_pip=True)
    pip(tmp_path / "env/bin/python", "install", wheel)
    with serve(plait=[tmp_path / "env/bin/plait"]) as server:
        assert_reads_digits(data_of(server.infer("digits", SEVEN))["probabilities"])
        for path in ("/docs", "/openapi.json", "/metrics"):
            assert server.http.get(path).status_code == 200
