"""The real NVRTC on every kernel of the real models."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

import plait
from plait.backends.cuda.kernels import generate
from tests.cuda.kernel_specs import kernels_of

pytestmark = pytest.mark.cuda_sim

ELF_CUDA = 190


def test_every_kernel_of_the_zoo_compiles_for_ampere_and_hopper():
    from plait.backends.cuda.compiler import compile_cubin
    from tests.zoo.models import ZOO
    from tests.zoo.paddle_models import PADDLE_ZOO

    texts = {
        source.text
        for model in (*ZOO.values(), *PADDLE_ZOO.values())
        for kernel in kernels_of(plait.load(model.path()))
        for source in generate(kernel)
    }
    assert len(texts) > 100
    with ThreadPoolExecutor(plait.usable_cores()) as pool:
        for cubin in pool.map(lambda job: compile_cubin(*job), product(texts, (80, 90))):
            assert np.frombuffer(cubin, np.uint16, 1, 18) == ELF_CUDA


def test_a_kernel_that_does_not_compile_is_an_error_with_the_reason():
    from plait.backends.cuda.compiler import compile_cubin

    with pytest.raises(plait.RunError, match="misspelt"):
        compile_cubin('extern "C" __global__ void kernel() { misspelt(); }', 90)
