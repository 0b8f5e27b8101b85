"""The processor that code is generated for, and the tile sizes that follow from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.types import FLOAT32, Array
from plait.kernels import specs


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @staticmethod
    @cache
    def host() -> Target:
        features = llvm.get_host_cpu_features().flatten()
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def kernels(self) -> list[type[specs.Kernel]]:
        return specs.Kernel.__subclasses__()

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def lanes(self) -> int:
        """How many float32 values a vector register holds."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @property
    def tile_rows(self) -> int:
        return 6

    def tile_vectors(self, length: object) -> int:
        """A tile's width, so that its sums and one row of weights fill the registers."""
        registers = 16 if self.is_x86 and not self.has("avx512f") else 32
        most = (registers - 1) // (self.tile_rows + 1)
        return max(1, min(most, -(-length // self.lanes))) if isinstance(length, int) else most

    def tile_columns(self, length: object) -> int:
        return self.tile_vectors(length) * self.lanes

    def packed(self, weights: Array) -> Array:
        """Panels one tile wide, each of which a kernel reads from start to end.

        A column has one 32-bit word in each row of a panel: a float, or four bytes of its depth.
        """
        depth, length = weights.shape
        width = self.tile_columns(length)
        padded = np.pad(weights, ((0, 0), (0, -length % width)))
        per_word = 4 // weights.itemsize
        words = padded.reshape(depth // per_word, per_word, -1, width)
        return np.ascontiguousarray(words.transpose(2, 0, 3, 1))

    def scratch_bytes(self, kernel: specs.Kernel) -> Dim:
        """Attention keeps one head's transposed keys and a tile of scores. See `attention`."""
        if not isinstance(kernel, specs.Attention):
            return 0
        assert not isinstance(kernel.span, specs.Argument)
        assert not isinstance(kernel.depth, specs.Argument)
        pitch = (dims.ceildiv(kernel.span, self.lanes) + 1) * self.lanes
        return pitch * (self.tile_rows + kernel.depth + self.lanes) * FLOAT32.itemsize
