"""What lowering needs to know of the CUDA kernels."""

import numpy as np

from plait.backends.cuda.kernels import KINDS
from plait.graph.types import Array
from plait.kernels.specs import Kernel


class CudaTiling:
    kernels = KINDS

    def word_depth(self, weights: Array) -> int:
        return 1

    def packed(self, weights: Array) -> Array:
        """cuBLAS reads a plain matrix."""
        return np.ascontiguousarray(weights)

    def scratch_bytes(self, kernel: Kernel) -> int:
        """A product's scratch depends on its whole group, so the script works it out."""
        return 0
