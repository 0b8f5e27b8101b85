"""Whole models, graphs, groups and streams. Each test runs on the simulator and on a real GPU."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from tests.cuda.models import assert_right, cnn, images, linear, rows, transformer, with_a_host_step
from tests.helpers import assert_close, assert_same_bits, normal, portable, program, tokens
from tests.runtime.random_graphs import RandomGraph


class Counts:
    """How a GPU's figures have changed since this was made."""

    def __init__(self, place):
        self._place, self._before = place, plait.device_stats()[place]

    def __getattr__(self, name):
        return getattr(plait.device_stats()[self._place], name) - getattr(self._before, name)


def test_a_transformer_and_a_cnn_run_wholly_on_the_gpu(gpu):
    texts = [tokens(1, 1), tokens(2, 9), tokens(1, 70), tokens(0, 4)]
    for model, runs in ((transformer(), texts), (cnn(), [images(1, 20, 33), images(3, 9, 8)])):
        interpreter = plait.Interpreter(model, place=gpu)
        assert {step.kind for step in interpreter.describe().steps} == {"native"}
        assert_right(interpreter, runs)
        assert_right(interpreter, runs, interpreter.run_many(runs))
        assert interpreter.last_times.device_ns > 0


def test_replay_answers_each_of_alternating_inputs_with_the_same_bits(gpu):
    interpreter = plait.Interpreter(transformer(seed=1), place=gpu)
    runs = [tokens(2, 12, seed) for seed in (0, 1)] + [tokens(1, 5, seed) for seed in (0, 1)]
    counts, plain = Counts(gpu), [interpreter.run(runs[0])]
    assert (counts.captures, counts.replays) == (0, 0)
    first = [interpreter.run(feeds) for feeds in runs]
    assert_right(interpreter, runs, first)
    assert_same_bits(first[0], plain[0])
    for feeds, wanted in [*zip(runs, first, strict=True)] * 2:
        assert_same_bits(interpreter.run(feeds), wanted)
    assert (counts.captures, counts.replays) == (2, 9)


@pytest.mark.parametrize("members", [1, 3])
def test_results_agree_with_graphs_on_and_off(gpu, monkeypatch, members):
    """Each result is fed back, so a step that ran twice or not at all would show ever after."""
    model = program(
        """(float[n, 16] x) => (float[n, 16] y) {
            p = MatMul(x, w)  q = MatMul(x, v)  gate = Softmax(q)  turned = Sin(p)
            update = Mul(gate, turned)  order = Det(x)  sign = Sign(order)
            signed = Mul(update, sign)  y = Add(x, signed)
        }""",
        w=normal(16, 16),
        v=normal(16, 16, seed=1),
    )
    interpreter, counts = plait.Interpreter(model, place=gpu), Counts(gpu)

    def history():
        runs = [rows(16, seed=seed) for seed in range(members)]
        for _ in range(5):
            results = interpreter.run_many(runs)
            assert_right(interpreter, runs, results)
            yield from results
            runs = [{"x": result["y"]} for result in results]

    with monkeypatch.context() as patch:
        patch.setattr("plait.backends.cuda.slot.Slot.graph_of", lambda slot, script: None)
        without = list(history())
    assert counts.captures == 0
    for actual, expected in zip(history(), without, strict=True):
        assert_same_bits(actual, expected)
    assert counts.replays == 3 * counts.captures > 0


def test_groups_of_other_shapes_replay_one_graph(gpu):
    interpreter = plait.Interpreter(transformer(seed=2), place=gpu)
    counts = Counts(gpu)
    for lengths in [(20, 3, 9, 14), (11, 11, 12, 11), (1, 30, 13), (9, 9, 9, 9)]:
        runs = [tokens(1, length, seed) for seed, length in enumerate(lengths)]
        assert_right(interpreter, runs, interpreter.run_many(runs))
    assert (counts.captures, counts.replays) == (1, 2)


def test_a_new_shape_compiles_nothing_and_growth_keeps_answers_right(gpu):
    interpreter = plait.Interpreter(linear(), place=gpu)
    interpreter.prepare()
    compiled = plait.cache_stats()["kernel"].misses
    assert_right(interpreter, [rows(n, seed=s) for n in (2, 900, 2, 3000, 2) for s in range(3)])
    assert plait.cache_stats()["kernel"].misses == compiled


def test_the_graphs_of_a_slot_are_bounded(gpu, monkeypatch):
    monkeypatch.setattr("plait.backends.cuda.graphs._MOST_GRAPHS", 3)
    interpreter, counts = plait.Interpreter(linear(), place=gpu), Counts(gpu)
    assert_right(interpreter, [rows(n, seed=s) for n in range(12, 0, -1) for s in range(2)])
    assert counts.captures == 12
    assert counts.graphs <= 3


def test_a_plan_with_a_host_step_is_captured_in_segments(gpu):
    interpreter, counts = plait.Interpreter(with_a_host_step(), place=gpu), Counts(gpu)
    assert "portable" in {step.kind for step in interpreter.describe().steps}
    assert_right(interpreter, [rows(5, seed=seed) for seed in range(4)])
    assert counts.captures == 2
    runs = [rows(count) for count in (3, 0, 8)]
    assert_right(interpreter, runs, interpreter.run_many(runs))


def test_loops_and_shapes_that_depend_on_data(gpu):
    model = program(
        """(float[n, 16] x, int64 turns) => (float[?] y) {
            kept = MatMul(x, w)
            last = Loop(turns, "", kept) <body = body (int64 i, bool go, float[n, 16] state)
                => (bool on, float[n, 16] next) {
                on = Identity(go)  p = MatMul(state, w)  next = Tanh(p)
            }>
            positive = Greater(last, zero)  places = NonZero(positive)
            picked = Gather(kept, places)  y = Neg(picked)
        }""",
        w=normal(16, 16) / 4,
        zero=np.float32(0),
    )
    runs = [rows(16, seed=turns) | {"turns": np.array(turns)} for turns in (0, 4)]
    assert_right(plait.Interpreter(model, place=gpu), runs)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_TEST_GRAPHS", "4"))))
def test_random_graphs(gpu, seed):
    graph = RandomGraph(seed, size=24)
    interpreter = plait.Interpreter(plait.load(graph.model()), place=gpu, order="parallel")
    runs = [graph.feeds(*shape) for shape in [(33, 40), (1, 1), *[(3, 5)] * 3]]
    results = [*map(interpreter.run, runs), *interpreter.run_many(runs)]
    for feeds, outputs in zip(runs * 2, results, strict=True):
        assert_close(outputs, portable(interpreter.program, feeds), 2e-4)


def test_many_threads_share_a_bounded_set_of_streams(gpu):
    models = [
        (transformer(), lambda n: tokens(1, n % 7 + 1, n)),
        (with_a_host_step(), lambda n: rows(n % 3 + 1, seed=n)),
    ]
    interpreters = [plait.Interpreter(model, place=gpu) for model, _ in models]

    def request(number):
        interpreter, feeds = interpreters[number % 2], models[number % 2][1](number)
        outputs = interpreter.submit(feeds).result(60) if number % 3 else interpreter.run(feeds)
        assert_right(interpreter, [feeds], [outputs])

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(request, range(120)))
    stats = plait.device_stats()[gpu]
    assert (stats.streams_in_use, 1 < stats.streams <= 8) == (0, True)


def test_a_bad_index_fails_only_its_own_request_also_on_replay(gpu):
    interpreter = plait.Interpreter(transformer(), 1, gpu)
    good, bad = tokens(1, 6), tokens(1, 6)
    bad["ids"][0, 3] = 50
    for _ in range(3):
        with pytest.raises(plait.InputError, match=r"index 50 from 'ids' .* axis of 50"):
            interpreter.run(bad)
        assert_right(interpreter, [good])
    fetches = [interpreter.submit(feeds) for feeds in (good, good, bad, good)]
    assert isinstance(fetches.pop(2).exception(60), plait.InputError)
    assert_right(interpreter, [good] * 3, [fetch.result(60) for fetch in fetches])


def test_hooks_see_what_they_would_on_the_cpu_and_profiles_have_device_times(gpu):
    def watched(place):
        interpreter, seen = plait.Interpreter(transformer(), place=place), {}
        interpreter.add_hook(after=lambda step: seen.update(step.outputs))
        return interpreter.run(tokens(2, 5)), dict(sorted(seen.items()))

    for actual, expected in zip(watched(gpu), watched("cpu"), strict=True):
        assert_close(actual, expected)
    profile = plait.Interpreter(cnn(), place=gpu).profile(images(1, 9, 9))
    assert profile.times.device_ns > 0
    assert all(step.started <= step.ended for step in profile.steps)


def test_switching_the_stream_builds_and_captures_nothing(gpu):
    import cupy

    interpreter = plait.Interpreter(with_a_host_step(), place=gpu)
    runs = [rows(4, seed=seed) for seed in range(3)]
    assert_right(interpreter, runs)
    counts, before = Counts(gpu), plait.cache_stats()
    for stream in (*(cupy.cuda.Stream(non_blocking=True) for _ in range(2)), None):
        interpreter.switch_stream(stream)
        assert_right(interpreter, runs)
    assert (counts.captures, counts.replays) == (0, 18)
    assert [c.misses for c in plait.cache_stats().values()] == [c.misses for c in before.values()]
    interpreter.switch_stream(cupy.cuda.Stream(non_blocking=True))
    assert_right(interpreter, [rows(3)])
    with pytest.raises(plait.InputError, match="must be a cupy"):
        interpreter.switch_stream(7)


@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 1e-6), ("tf32", 2e-3), ("bfloat16", 2e-2)]
)
def test_a_precision_bounds_the_error(gpu, precision, error):
    model, feeds = linear(256), rows(64, 256)
    actual = plait.Interpreter(model, place=gpu, precision=precision).run(feeds)["y"]
    expected = portable(model, feeds)["y"]
    assert np.linalg.norm(actual - expected) < error * np.linalg.norm(expected)


def test_weights_are_uploaded_once_and_leave_with_their_model(gpu):
    other, size = plait.Interpreter(linear(), place=gpu), 200 * 200 * 4
    other.run(rows(900))

    def held_after_a_run():
        gc.collect()
        other.run(rows(1))
        return counts.memory_bytes

    plait.clear_caches()
    counts = Counts(gpu)
    baseline = held_after_a_run()
    model = linear(200)
    for precision, fetch in (("float32", "y"), ("float32", "p"), ("tf32", "y")):
        plait.Interpreter(model, place=gpu, precision=precision).run(rows(1, 200), fetch)
    assert size <= held_after_a_run() - baseline < 2 * size
    plait.clear_caches()
    assert held_after_a_run() == baseline


def test_a_deadline_stops_a_run(gpu):
    interpreter = plait.Interpreter(linear(), place=gpu)
    with pytest.raises(plait.DeadlineError):
        interpreter.run(rows(2), timeout=0)
    assert_right(interpreter, [rows(2)])


@pytest.mark.gpu
def test_onnx_node_cases_fare_as_on_the_cpu():
    """Some expected values change with the versions of onnx and ml_dtypes that are installed."""
    from tests.conformance.cases import REFUSED, node_cases, outcome

    def passes(case, place):
        def run(case, inputs):
            model = plait.load(case.model)
            feeds = {spec.name: x for spec, x in zip(model.inputs, inputs, strict=True)}
            return list(plait.Interpreter(model, place=place).run(feeds).values())

        try:
            return outcome(case, run)[0] != REFUSED
        except AssertionError:
            return False
        finally:
            assert plait.device_failure() is None, case.name

    failed = [case for case in node_cases() if not passes(case, "cuda")]
    assert [case.name for case in failed if passes(case, "cpu")] == []
    assert len(failed) < len(node_cases()) / 20
