"""A segment as the device sees it: its code, its table, and what the table's places mean."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plait.backends.backend import DeviceLaunch
from plait.backends.cuda.code import Work
from plait.backends.cuda.kernels import generate, is_float_dense
from plait.backends.cuda.streams import plan_streams
from plait.graph.types import INT64, Array
from plait.kernels import specs
from plait.kernels.cache import LoadedCode
from plait.kernels.segment import ABSOLUTE, Segment
from plait.kernels.specs import Argument, Extent


class Compiled(NamedTuple):
    code: LoadedCode
    work: Work


@dataclass(frozen=True)
class CudaLaunch(DeviceLaunch):
    """`rows` counts those of each float `Dense`, in the order of the steps."""

    serial: int
    rows: Array


def _addresses(kernel: specs.Kernel) -> Iterator[Argument]:
    parts = [operand.address for operand in (kernel.output, *specs.operands_read(kernel))]
    for address in (*parts, getattr(kernel, "weights", None)):
        if isinstance(address, Argument):
            yield address


def reader(table: Sequence[int], start: int) -> Callable[[Extent], int]:
    """Gives the number that an extent of the step at `start` stands for."""
    return lambda extent: (
        table[start + extent.index] if isinstance(extent, Argument) else int(extent)
    )


class Steps:
    """`table` lacks the dynamic dims, and has the device's addresses for the constants."""

    def __init__(
        self, segment: Segment, constants: Sequence[int], code_for: Callable[[str], LoadedCode]
    ) -> None:
        self.steps, self.outputs = segment.steps, len(segment.outputs)
        self.compiled = {
            kernel: [Compiled(code_for(source.text), source.work) for source in generate(kernel)]
            for kernel in dict.fromkeys(step.kernel for step in self.steps)
        }
        self.streams = plan_streams([step.waits_for for step in self.steps])
        self.table = np.array([dim if isinstance(dim, int) else 0 for dim in segment.table], INT64)
        for (position, _), address in zip(segment.constants, constants, strict=True):
            self.table[position] += address
        self.dynamic = np.array(segment.dynamic_positions, INT64)
        places = np.array(
            [
                step.start + address.index
                for step in self.steps
                for address in _addresses(step.kernel)
            ]
        )
        places = places[self.table[places] != ABSOLUTE]
        self.bases, self.offsets = self.table[places], places + 1
        """For each address within the slot: the base that it counts from, and its place."""
        self.starts = self._starts(lambda kernel: True)
        self.gathers = self._starts(lambda kernel: isinstance(kernel, specs.Gather))
        self.products = self._starts(is_float_dense)

    def _starts(self, wanted: Callable[[specs.Kernel], bool]) -> Array:
        return np.array([step.start for step in self.steps if wanted(step.kernel)], INT64)
