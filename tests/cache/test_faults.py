"""Real processes that die, run out of disk or race on one cache folder."""

import json
import os
import signal
import subprocess
import sys

import pytest

from plait.cache.disk import DiskCache
from tests.helpers import model_bytes, normal

RUN = """
import json, os, resource, signal, sys
import numpy as np
import plait
{fault}
y = plait.Interpreter(plait.load(sys.argv[1])).run({{"x": np.ones((1, 256), "f")}})["y"]
print(json.dumps([y.tolist(), sum(plait.cache_stats()[c].created for c in ("kernel", "build"))]))
"""
# The system refuses to write more than this to a file, or kills the process in the middle.
FULL = "resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"
KILLED = f"""resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
{FULL.format(100_000)}"""
WEIGHTS = normal(256, 256)


@pytest.fixture
def start(tmp_path):
    text = "(float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }"
    (tmp_path / "model.onnx").write_bytes(model_bytes(text, w=WEIGHTS))

    def process(fault=""):
        return subprocess.Popen(
            [sys.executable, "-B", "-c", RUN.format(fault=fault), tmp_path / "model.onnx"],
            env=os.environ | {"PLAIT_CACHE_DIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return process


def finish(process):
    """Checks the answer, and gives the count of things built and the log."""
    output, log = process.communicate(timeout=120)
    assert process.returncode == 0, log
    [answer], created = json.loads(output)
    assert answer == pytest.approx(WEIGHTS.sum(0), abs=1e-3)
    return created, log


def test_a_kill_during_a_write_spoils_nothing_and_its_litter_is_swept(start, tmp_path):
    with start(KILLED) as victim:
        victim.communicate(timeout=120)
    assert victim.returncode == -signal.SIGXFSZ
    [partial] = tmp_path.glob("entries/*.partial")
    finish(start())
    assert partial.exists()  # another process might still be writing it
    os.utime(partial, (0, 0))
    DiskCache(tmp_path, 1 << 30).write("key", b"payload")
    assert not partial.exists()


def test_a_full_disk_costs_one_warning(start, tmp_path):
    _, log = finish(start(FULL.format(1000)))
    assert log.count("Cannot write to the cache") == 1
    assert not list(tmp_path.glob("entries/*.partial"))


def test_processes_that_race_on_an_empty_cache_leave_a_whole_one(start):
    for racer in [start() for _ in range(2)]:
        assert finish(racer)[1] == ""
    assert finish(start()) == (0, "")
