import os

import pytest

import plait
from plait.kernels import arena
from plait.kernels.specs import buffer_of
from tests.helpers import assert_close, assert_same_bits, portable, program
from tests.kernels.targets import run_fenced
from tests.runtime.random_graphs import RandomGraph

SEEDS = range(int(os.environ.get("PLAIT_TEST_GRAPHS", "25")))
SHAPES = [(1, 1), (3, 5), (2, 17), (33, 40)]


def fresh_slots(kernels):
    written = (buffer_of(kernel.output) for kernel in kernels)
    return {buffer: arena.Slot({buffer.nbytes}) for buffer in written if buffer.value is None}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_optimisation_changes_the_answer_of_a_random_graph(seed, monkeypatch):
    graph = RandomGraph(seed, size=24)
    model = plait.load(graph.model())
    requests = [graph.feeds(*shape) for shape in SHAPES]
    traced = plait.Interpreter(model, 1, order="trace")
    expected = [run_fenced(traced, feeds, at_end=True) for feeds in requests]

    for feeds, outputs in zip(requests, expected, strict=True):
        assert_close(outputs, portable(model, feeds), 2e-4)

    parallel = plait.Interpreter(model, 3, order="parallel")
    others = [*map(parallel.run, requests), *parallel.run_many(requests)]
    # The same nodes under another identity, so that no cached build serves them.
    monkeypatch.setattr("plait.kernels.segment.assign_slots", fresh_slots)
    unshared = plait.Program(model.graph, model.inputs, model.outputs, "onnx", f"fresh {seed}")
    others += map(plait.Interpreter(unshared, 2).run, requests)
    for actual, wanted in zip(others, expected * 3, strict=True):
        assert_same_bits(actual, wanted)


def test_a_long_graph_meets_no_recursion_limit():
    steps = ("Softmax(x{0})", "Neg(x{0})", "Atan(x{0})", "Slice(x{0}, one, far, zero)")
    body = " ".join(f"x{n + 1} = {steps[n % 4].format(n)}" for n in range(4000))
    bounds = {"one": [1], "far": [-1], "zero": [0]}
    model = program(f"(float[n] x0) => (float[?] x4000) {{ {body} }}", **bounds)
    feeds = {"x0": RandomGraph.feeds(1, 335)["a"].ravel()}
    assert_close(plait.Interpreter(model).run(feeds), portable(model, feeds))
