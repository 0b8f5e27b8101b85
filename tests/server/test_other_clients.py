"""NVIDIA's perf_analyzer and KServe's client, unchanged, against a real server."""

import csv
import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import encoder
from tests.server.process import PATIENCE, serve
from tests.server.repositories import times, write
from tests.server.samples import DIGITS, PIXELS, assert_reads_digits
from tests.zoo.sources import cached, process_with

pytestmark = pytest.mark.clients


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    files = {
        "versioned/1/model.onnx": times(1),
        "versioned/2/model.onnx": times(2),
        "versioned/config.pbtxt": "max_batch_size: 8 version_policy { all {} }",
        "encoder/model.onnx": encoder(),
    }
    with serve(DIGITS, write(tmp_path_factory.mktemp("models"), files), "--workers", 2) as running:
        yield running


@pytest.fixture(scope="module")
def perf_analyzer():
    """The command that starts it. Where glibc is too old, it runs on conda-forge's."""

    def install(folder):
        wheel = "--platform", "manylinux_2_38_x86_64", "--python-version", "3.12", "--no-deps"
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--target", folder
        subprocess.run([*pip, *wheel, "perf-analyzer==2.60.0"], check=True)

    def install_glibc(folder):
        create = "micromamba", "create", "--quiet", "--yes", "-c", "conda-forge", "-p", folder
        subprocess.run([*create, "sysroot_linux-64=2.39", "libstdcxx"], check=True)

    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs Linux on x86-64")
    program = cached("perf-analyzer-2.60.0", install) / "perf_analyzer/bin/perf_analyzer"
    if tuple(map(int, platform.libc_ver()[1].split("."))) >= (2, 38):
        return [program]
    if not shutil.which("micromamba"):
        pytest.skip("needs glibc 2.38, or micromamba to fetch it")
    prefix = cached("glibc-2.39", install_glibc)
    libc = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    return [libc / "ld-linux-x86-64.so.2", "--library-path", f"{libc}:{prefix}/lib", program]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("digits", ""),
        ("digits", "-b 4 --async --input-tensor-format json --output-tensor-format json"),
        ("versioned", "-x 1 -b 8"),
        ("versioned", ""),
        ("encoder", "--shape ids:16 --shape mask:16 --input-data zero"),
    ],
)
def test_perf_analyzer(server, perf_analyzer, tmp_path, model, options):
    def answered():
        return server.metric("plait_requests_total", model=model, status="200")

    before, report = answered(), tmp_path / "report.csv"
    bounded = "--concurrency-range", "4", "--request-count", "200"
    result = subprocess.run(
        [
            *perf_analyzer,
            "-m",
            model,
            "-u",
            server.address,
            "-f",
            report,
            *bounded,
            *options.split(),
        ],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    [row] = csv.DictReader(report.read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert "Successful request count" in result.stdout
    assert answered() - before >= 200
    assert not server.metric("plait_requests_total", model=model, status="400")


def test_kserves_client(server):
    script = Path(__file__).with_name("kserve_client.py")
    start = process_with(
        ["kserve==0.21.0", "numpy"], script, server.url, json.dumps(PIXELS.tolist())
    )
    start["env"]["NO_PROXY"] = "127.0.0.1"
    seen = json.loads(subprocess.check_output(**start, timeout=PATIENCE))
    assert seen["health"] == [True, True, True, False]
    assert len(seen["answers"]) == 2
    for answer in seen["answers"]:
        assert_reads_digits(answer)
