"""Memory goes back when a program does, and a run cannot ask for more than its limit."""

import gc
import os
import resource
import threading
import time
import weakref

import numpy as np
import psutil
import pytest

import plait
from plait.cache.store import store
from plait.kernels.cache import KERNELS
from plait.runtime.executable import BUILDS
from tests.helpers import assert_same_bits, encoder, ints, normal, program, tokens
from tests.runtime.models import BRANCHES
from tests.server.process import wait_for

MIB = 1 << 20


def entries():
    return {level: stats.entries for level, stats in plait.cache_stats().items()}


def test_all_that_a_program_needed_goes_with_it(empty_cache):
    kept = plait.Interpreter(plait.load(encoder()))
    expected = kept.run(tokens(2, 7))
    before, weights = entries(), set(store()._weights)
    for model, feeds in [
        (encoder(width=96), tokens(2, 9)),
        (BRANCHES, {"x": normal(3, 8), "flag": True}),
    ]:
        interpreter = plait.Interpreter(plait.load(model))
        interpreter.submit(feeds).result()
        assert all(entries()[level] > count for level, count in before.items())
        del interpreter
        wait_for(lambda: entries() == before and set(store()._weights) == weights)
    mapped = {m.path for m in psutil.Process().memory_maps() if str(empty_cache) in m.path}
    assert len(mapped) == len(weights)
    assert_same_bits(kept.run(tokens(2, 7)), expected)


def test_builds_stay_while_an_equal_program_lives(empty_cache):
    old, new = (plait.Interpreter(plait.load(encoder())) for _ in range(2))
    old.run(tokens(1, 4))
    [build] = map(weakref.ref, BUILDS.values())
    other = plait.Interpreter(program("(float[n] x) => (float[n] y) { y = Relu(x) }"))
    other.run({"x": [1]})
    del old, other
    wait_for(lambda: len(BUILDS.values()) == 1)
    assert BUILDS.values() == [build()]
    del new
    wait_for(lambda: build() is None)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_waits_until_code_has_been_unloaded(empty_cache, monkeypatch):
    begun, done = threading.Event(), threading.Event()

    def slowly():
        begun.set()
        time.sleep(0.2)
        done.set()

    monkeypatch.setattr(KERNELS, "loosen", slowly)
    program("(float[n] x) => (float[n] y) { y = Atan(x) }")
    assert begun.wait(30)
    if (child := os.fork()) == 0:
        os._exit(not done.is_set())
    assert os.waitpid(child, 0)[1] == 0


def test_memory_is_flat_over_many_loads_of_new_weights(empty_cache):
    def cycle(seed):
        text = "(float[n, 512] x) => (float[n, 512] y) { p = MatMul(x, w)  y = Tanh(p) }"
        plait.Interpreter(program(text, w=normal(512, 512, seed=seed))).run({"x": normal(4, 512)})
        wait_for(lambda: not any(entries().values()))

    def size_after(seeds):
        for seed in seeds:
            cycle(seed)
        gc.collect()
        return psutil.Process().memory_info().rss

    warm = size_after(range(10))
    assert size_after(range(10, 60)) - warm < 10 * MIB  # the weights alone are 100 MiB


@pytest.fixture
def limit():
    """16 MiB. The system would refuse a GiB, in case the limit did not."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 1024 * MIB, -1))
    plait.set_memory_limit(16 * MIB)
    yield
    plait.set_memory_limit(None)
    resource.setrlimit(resource.RLIMIT_AS, before)


LOOP = """y = Loop(times, yes) <body = step (int64 i, bool go) => (bool more, float[?] row) {
    more = Identity(go)  row = Identity(wide)
}>"""
GROWING = """empty = SequenceEmpty()
rows = Loop(times, yes, empty) <body = step (int64 i, bool go, seq(float[?]) so_far)
                                           => (bool more, seq(float[?]) longer) {
    more = Identity(go)  longer = SequenceInsert(so_far, wide)
}>
y = ConcatFromSequence <axis = 0> (rows)"""
GREEDY = {
    "planned": "shape = Reshape(times, flat)  y = Expand(one, shape)",
    "range": "last = Cast <to = 1> (times)  y = Range(one, last, one)",
    "one-hot": "depth = Cast <to = 1> (times)  y = OneHot(flat, depth, pair)",
    "resize": 'f = Cast <to = 1> (times)  by = Reshape(f, flat)  y = Resize(pair, "", by)',
    "untyped": """items = SequenceConstruct(pair)  x = SequenceAt(items, zero)
        counts = Reshape(times, flat)  y = Tile(x, counts)""",
    "stacking": LOOP,
    "sequence": GROWING,
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_small_feed_cannot_ask_for_more_than_the_limit(limit, name):
    constants = {"one": np.float32(1), "pair": normal(2), "wide": normal(50_000), "yes": True}
    text = f"(int64 times) => (float[?] y) {{ {GREEDY[name]} }}"
    interpreter = plait.Interpreter(program(text, flat=ints(-1), zero=np.int64(0), **constants), 1)
    assert interpreter.run({"times": 3})["y"].size
    for times in (20_000_000, 2**40):
        with pytest.raises(plait.MemoryLimitError, match="a run may use 16 MiB"):
            interpreter.run({"times": times})


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_a_window_far_larger_than_its_image_needs_no_room(limit, op):
    def pooled(size):
        window = f"kernel_shape = [{size}, {size}], strides = [{size}, {size}], ceil_mode = 1"
        model = program(f"(double[n, 3, h, w] x) => (double[?] y) {{ y = {op} <{window}> (x) }}")
        return plait.Interpreter(model, 1).run({"x": normal(2, 3, 7, 7).astype(float)})

    assert_same_bits(pooled(50_000), pooled(7))


def test_a_resize_shrinks_one_axis_before_it_stretches_another(limit):
    text = """(double[h, w] x, int64[2] sizes) => (double[?, ?] y) {
        y = Resize <mode = "linear"> (x, "", "", sizes)
    }"""
    feeds = {"x": np.arange(50_000.0)[None], "sizes": ints(50_000, 1)}
    y = plait.Interpreter(program(text), 1).run(feeds)["y"]
    np.testing.assert_allclose(y, np.full((50_000, 1), 24_999.5), 1e-6, strict=True)


def test_a_new_limit_applies_to_shapes_already_seen():
    interpreter = plait.Interpreter(program("(float[n] x) => (float[n] y) { y = Relu(x) }"))
    feeds = {"x": normal(MIB)}
    interpreter.run(feeds)
    plait.set_memory_limit(MIB)
    try:
        with pytest.raises(plait.MemoryLimitError):
            interpreter.run(feeds)
    finally:
        plait.set_memory_limit(None)
    assert plait.memory_limit() <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    with pytest.raises(plait.InputError, match="positive"):
        plait.set_memory_limit(0)
