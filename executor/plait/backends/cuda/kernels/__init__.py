"""The generators of CUDA C. They only write text, and need neither CuPy nor a GPU."""

from collections.abc import Callable
from typing import Any

from plait.backends.cuda.code import Code, Source
from plait.backends.cuda.kernels import attention, maps, products, rows
from plait.kernels import specs

type _Generator = Callable[[Code, Any], None]

_GENERATORS: dict[type[specs.Kernel], _Generator] = {
    specs.Map: maps.map_,
    specs.Gather: maps.gather,
    specs.Reduce: rows.reduce,
    specs.Softmax: rows.softmax,
    specs.Normalise: rows.normalise,
    specs.Dense: products.integer_dense,
    specs.Window: maps.window,
    specs.MatMul: products.matmul,
    specs.Attention: attention.attention,
    specs.Count: maps.count,
    specs.Calibrate: rows.calibrate,
}
KINDS = frozenset(_GENERATORS)


def is_float_dense(kernel: specs.Kernel) -> bool:
    return isinstance(kernel, specs.Dense) and kernel.input.dtype.kind == "f"


def generate(kernel: specs.Kernel) -> list[Source]:
    """One kernel, or for a float `Dense`, the two that go before and after its cuBLAS call."""

    def write(generator: _Generator) -> Source:
        code = Code()
        generator(code, kernel)
        return code.finish()

    if is_float_dense(kernel):
        return [write(products.list_rows), write(products.finish_rows)]
    return [write(_GENERATORS[type(kernel)])]
