"""An answer has the same bits alone, in any group and at any thread count."""

import pytest

import plait
from plait.ops import OPS
from tests.helpers import assert_same_bits

pytestmark = pytest.mark.zoo
models = pytest.importorskip("tests.zoo.models", reason="needs the zoo extra")
paddle = pytest.importorskip("tests.zoo.paddle_models", reason="needs the zoo extra")
MODELS = models.ZOO | {f"paddle-{name}": model for name, model in paddle.PADDLE_ZOO.items()}


@pytest.mark.parametrize("name", MODELS)
def test_groups_and_threads_change_no_bit(name):
    model = MODELS[name]
    program, requests = plait.load(model.path()), model.feeds()
    if any(OPS[node.op].random for node in program.graph.walk()):
        pytest.skip("the model draws random numbers")
    alone = [plait.Interpreter(program, 1).run(feeds) for feeds in requests]
    for threads in (1, 2, 3):
        interpreter = plait.Interpreter(program, threads)
        fetches = [interpreter.submit(feeds) for feeds in requests]
        results = [fetch.result() for fetch in fetches]
        results += [interpreter.run(feeds) for feeds in requests]
        results += interpreter.run_many(requests[::-1])[::-1]
        for actual, expected in zip(results, alone * 3, strict=True):
            assert_same_bits(actual, expected)
