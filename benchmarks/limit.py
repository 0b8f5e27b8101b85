"""The least time that a model's multiply-adds could take on one core, with direct convolution."""

from functools import cache, partial
from unittest.mock import patch

import plait
from benchmarks.timing import median_milliseconds
from plait.ops import evaluate
from tests.helpers import normal, portable, program
from tests.zoo.feeds import Feeds


def _recurrent(x, *weights) -> int:
    return x.shape[0] * x.shape[1] * (weights[0].size + weights[1].size)


# Each takes an op's first result, then its inputs.
_MULTIPLY_ADDS = {
    "MatMul": lambda y, a, b: y.size * a.shape[-1],
    "MatMulInteger": lambda y, a, *_: y.size * a.shape[-1] // 4,
    "Gemm": lambda y, a, *_: y.shape[1] * a.size,
    "Conv": lambda y, x, w, *_: y.size * w[0].size,
    "ConvTranspose": lambda y, x, w, *_: x.size * w[0].size,
    **dict.fromkeys(("LSTM", "GRU", "RNN"), lambda y, *inputs: _recurrent(*inputs)),
}


def multiply_adds(model: plait.Program, feeds: Feeds) -> int:
    """Counted on the graph as it was read. Four on bytes count as one."""
    total, compute_node = 0, evaluate.compute_node

    def counting(node, inputs, *rest):
        nonlocal total
        results = compute_node(node, inputs, *rest)
        if node.op in _MULTIPLY_ADDS:
            total += _MULTIPLY_ADDS[node.op](results[0], *inputs)
        return results

    with patch.object(evaluate, "compute_node", counting):
        portable(model, feeds)
    return total


@cache
def multiply_adds_per_millisecond() -> float:
    """Of a chain of products that stays in cache."""
    rows, size, count = 96, 256, 50
    chain = " ".join(f"x{n + 1} = MatMul(x{n}, w)" for n in range(count))
    text = f"(float[n, {size}] x0) => (float[n, {size}] x{count}) {{ {chain} }}"
    interpreter = plait.Interpreter(program(text, w=normal(size, size) / size**0.5), threads=1)
    run = partial(interpreter.run, {"x0": normal(rows, size)})
    return count * rows * size * size / median_milliseconds({"": run})[""]
