"""The generators of machine code, one for each kind of kernel."""

from collections.abc import Callable
from typing import Any

from plait.backends.cpu.calls import KernelCode
from plait.backends.cpu.kernels import attention, dense, maps, patches, products, rows, windows
from plait.backends.cpu.target import Target
from plait.kernels import specs

_GENERATORS: dict[type[specs.Kernel], Callable[[KernelCode, Any], None]] = {
    specs.Map: maps.map_,
    specs.Gather: maps.gather,
    specs.Reduce: rows.reduce,
    specs.Softmax: rows.softmax,
    specs.Normalise: rows.normalise,
    specs.Dense: dense.dense,
    specs.Window: windows.window,
    specs.Winograd: patches.convolve,
    specs.MatMul: products.matmul,
    specs.Attention: attention.attention,
}


def generate(kernel: specs.Kernel, target: Target) -> str:
    """The kernel as LLVM text."""
    code = KernelCode(target)
    _GENERATORS[type(kernel)](code, kernel)
    return code.finish()
