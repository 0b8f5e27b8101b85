"""The processor that code is generated for, and the tile sizes that follow from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim, Expr
from plait.graph.types import FLOAT32, Array
from plait.kernels import specs

_WORD_BYTES = 4
_BLOCK_BYTES = 512 << 10
"""What a block of rows may take of the second-level cache, which also holds two panels."""
_SLOWNESS = {1: 1.5, 2: 1.08, 3: 1.02, 4: 1.0}
"""Of a tile that is this many vectors wide. A narrow one loads more for each multiply-add."""


def _pairs_fit_16_bits(weights: Array) -> bool:
    """Whether no unsigned bytes can make the products with two adjacent weights sum beyond int16.

    Without VNNI, the quickest product of bytes saturates there. Weights of 7 bits always fit.
    """
    sums = np.add(weights[::2], weights[1::2], dtype=np.int16)
    return bool(np.abs(sums).max() <= 128)


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    bfloat16: bool = False
    """Whether products with constant weights round their factors to bfloat16."""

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
        """A tile's width. Its sums and one row of weights fit the registers, with little waste."""
        registers = 16 if self.is_x86 and not self.has("avx512f") else 32
        most = (registers - 1) // (self.tile_rows + 1)
        if not isinstance(length, int):
            return most

        def time(vectors: int) -> float:
            return -(-length // (vectors * self.lanes)) * vectors * _SLOWNESS[vectors]

        return min(range(most, 0, -1), key=time)

    def tile_columns(self, length: object) -> int:
        return self.tile_vectors(length) * self.lanes

    def whole_vectors(self, length: int) -> int:
        return length + -length % self.lanes

    def pitch(self, words: int) -> int:
        """An odd number of vectors from row to row spreads the rows over the cache's sets."""
        return self.whole_vectors(words) | self.lanes

    @property
    def has_vnni(self) -> bool:
        return self.has("avx512vnni" if self.lanes == 16 else "avxvnni")

    def word_depth(self, weights: Array) -> int:
        """A stack of matrices is never rounded."""
        if weights.dtype == FLOAT32:
            return 2 if self.bfloat16 and weights.ndim == 2 else 1
        multiplies_pairs = self.has("avx512bw" if self.lanes == 16 else "avx2")
        return 4 if self.has_vnni or (multiplies_pairs and _pairs_fit_16_bits(weights)) else 2

    def converts_rows(self, kernel: specs.Dense) -> bool:
        """Whether rows first become 16-bit numbers in scratch: floats rounded, or bytes widened."""
        return kernel.word_depth == 2

    def dense_rows(self, kernel: specs.Dense) -> int:
        """A tile's height. Without VNNI, a product of bytes needs two registers of its own."""
        return self.tile_rows - (kernel.word_depth == 4 and not self.has_vnni)

    def block_rows(self, kernel: specs.Dense) -> int:
        """The most rows that meet a panel of weights while it is in cache."""
        fitting = _BLOCK_BYTES // (2 * math.prod(kernel.depth))
        return min(max(fitting, 60), 288) if self.converts_rows(kernel) else 288

    def patch_pitch(self, kernel: specs.Winograd) -> int:
        per_point = self.whole_vectors(kernel.depth) + self.tile_columns(kernel.length)
        return self.pitch(math.prod(kernel.patch) * per_point)

    def block_patches(self, kernel: specs.Winograd) -> int:
        tiles = _BLOCK_BYTES // (_WORD_BYTES * self.patch_pitch(kernel) * self.tile_rows)
        return min(max(tiles, 3), 16) * self.tile_rows

    def packed(self, weights: Array) -> Array:
        """Panels one tile wide, each of which a kernel reads from start to end.

        A column has one word in each row of a panel. A stack of matrices is packed as one.
        """
        per_word = self.word_depth(weights)
        if weights.dtype == FLOAT32 and per_word == 2:
            weights = weights.astype(ml_dtypes.bfloat16).view(np.uint16)
        weights = weights.reshape(-1, weights.shape[-1])
        depth, length = weights.shape
        width = self.tile_columns(length)
        padded = np.pad(weights, ((0, -depth % per_word), (0, -length % width)))
        words = padded.reshape(len(padded) // per_word, per_word, -1, width)
        return np.ascontiguousarray(words.transpose(2, 0, 3, 1))

    def scratch_bytes(self, kernel: specs.Kernel) -> Dim:
        return self._scratch_words(kernel) * _WORD_BYTES

    def _scratch_words(self, kernel: specs.Kernel) -> Dim:
        match kernel:
            case specs.Dense() if self.converts_rows(kernel):
                return self.block_rows(kernel) * self.pitch(-(-math.prod(kernel.depth) // 2))
            case specs.Winograd():
                return self.block_patches(kernel) * self.patch_pitch(kernel)
            case specs.Attention(span=int() | Expr() as span, depth=int() | Expr() as depth):
                # One head's transposed keys, and a tile of scores.
                pitch = (dims.ceildiv(span, self.lanes) + 1) * self.lanes
                return pitch * (self.tile_rows + depth + self.lanes)
        return 0
