import gc
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from plait.cache import store
from plait.runtime.executable import BUILDS, PLANS
from tests.helpers import assert_same_bits, encoder, normal, program, tokens

FRESH_PROCESS = """
import json, os, sys
import numpy as np
import plait
ids = np.arange(12).reshape(2, 6)
outputs = plait.Interpreter(plait.load(sys.argv[1])).run({"ids": ids, "mask": ids % 2})
created = {level: stats.created for level, stats in plait.cache_stats().items()}
answer = outputs["pooled"].tolist()
print(json.dumps({"answer": answer, "parsed": "onnx" in sys.modules, **created}))
"""


def created():
    return {level: stats.created for level, stats in plait.cache_stats().items()}


def created_by(action):
    before = created()
    action()
    return {level: count - before[level] for level, count in created().items()}


@pytest.fixture
def restart(tmp_path):
    (tmp_path / "model.onnx").write_bytes(encoder(width=96))

    def run(cache=tmp_path / "cache"):
        command = [sys.executable, "-c", FRESH_PROCESS, tmp_path / "model.onnx"]
        environment = os.environ | {"PLAIT_CACHE_DIR": str(cache)}
        return json.loads(subprocess.check_output(command, env=environment))

    return run


def test_a_restart_parses_builds_and_compiles_nothing_unless_entries_are_damaged(restart, tmp_path):
    cold, warm = restart(), restart()
    assert (cold["build"], cold["parsed"]) == (1, True)
    assert warm == cold | {"kernel": 0, "build": 0, "parsed": False}
    for number, path in enumerate((tmp_path / "cache" / "entries").iterdir()):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes([content, content[:-40], b""][number % 3])
    assert restart() == cold
    assert restart() == warm


def test_lost_weights_are_made_again(restart, tmp_path):
    cold = restart()
    for path in (tmp_path / "cache" / "entries").iterdir():
        if path.stat().st_size == 96 * 384 * 4 + 32:
            path.unlink()
    assert restart() == cold | {"kernel": 0}


def test_a_cache_that_cannot_be_written_still_serves(empty_cache, monkeypatch):
    def answer():
        plait.set_cache_dir(empty_cache)
        plait.clear_caches()
        return plait.Interpreter(plait.load(encoder(width=96))).run(tokens(2, 5))

    def read_only(*arguments, **options):
        raise OSError(30, "Read-only file system")

    expected = answer()
    monkeypatch.setattr("tempfile.mkstemp", read_only)
    monkeypatch.setattr("os.utime", read_only)
    assert created_by(answer) == {"kernel": 0, "build": 0, "plan": 1}
    store.store().disk.clear()
    assert_same_bits(answer(), expected)


def test_an_edit_of_plait_meets_no_stale_entry(empty_cache, monkeypatch):
    def run():
        plait.clear_caches()
        plait.Interpreter(program("(float[n] x) => (float[n] y) { y = Relu(x) }")).run({"x": [1]})

    run()
    monkeypatch.setattr(store, "_code_version", lambda: "edited")
    assert created_by(run) == {"kernel": 1, "build": 1, "plan": 1}


def test_a_new_shape_makes_only_a_plan():
    interpreter = plait.Interpreter(plait.load(encoder(seed=5)))
    interpreter.prepare()
    for shape in [(1, 1), (3, 17), (2, 128)]:
        new = created_by(lambda shape=shape: interpreter.run(tokens(*shape)))
        assert new == {"kernel": 0, "build": 0, "plan": 1}
    assert created_by(lambda: interpreter.run(tokens(3, 17), "pooled")) == dict.fromkeys(new, 0)


def test_eight_interpreters_at_once_cost_one_build_and_one_copy_of_the_weights(empty_cache):
    plait.Interpreter(plait.load(encoder())).prepare()
    plait.clear_caches(disk=True)
    model, interpreters = encoder(width=96), []

    def serve(_):
        interpreters.append(plait.Interpreter(plait.load(model)))
        return interpreters[-1].run(tokens(2, 9))

    with ThreadPoolExecutor(8) as pool:
        new = created_by(lambda: list(pool.map(serve, range(8))))
    assert new == {"kernel": plait.cache_stats()["kernel"].entries, "build": 1, "plan": 1}
    assert len(BUILDS.values()) == 1
    addresses = {each.program.values["up"].constant.ctypes.data for each in interpreters}
    assert len(addresses) == 1


def test_plans_level_off_over_thousands_of_shapes(empty_cache):
    interpreter = plait.Interpreter(program("(float[n] x) => (float[n] y) { y = Relu(x) }"))
    x = normal(6000)
    for length in range(6000):
        interpreter.run({"x": x[:length]})
    assert len(PLANS.values()) == plait.cache_stats()["plan"].entries < 5000
    np.testing.assert_array_equal(interpreter.run({"x": x[:3]})["y"], x[:3].clip(0))


def test_clearing_the_caches_frees_weights_and_spoils_no_interpreter(empty_cache):
    interpreter = plait.Interpreter(plait.load(encoder(width=96)))
    expected = interpreter.run(tokens(2, 40))
    plait.clear_caches(disk=True)
    assert plait.disk_cache_bytes() == 0
    assert [stats.entries for stats in plait.cache_stats().values()] == [0, 0, 0]
    assert_same_bits(interpreter.run(tokens(2, 40)), expected)
    assert len(store.store()._weights) > 0
    del interpreter
    plait.clear_caches()
    gc.collect()
    assert len(store.store()._weights) == 0
