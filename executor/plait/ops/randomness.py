"""Ops that draw random numbers. Runs share no state, so a seeded op draws the same each time."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import BOOL, FLOAT32, INT32, Array, DType, TensorType
from plait.ops.numeric import narrowed, widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes


def _generator(xp: ModuleType, seed: float | None) -> Any:
    if seed is None and xp is np:
        # Seeding the usual generator takes longer than most draws.
        return np.random.RandomState(np.random.SFC64())
    if isinstance(seed, float):
        seed = int(np.float32(seed).view(np.uint32))
    return xp.random.RandomState(None if seed is None else seed % 2**32)


def _given_type(shapes: Shapes, *, shape: Sequence[int], dtype: DType, **_: object) -> TensorType:
    if any(dim < 0 for dim in shape):
        raise ValueError(f"{list(shape)} is not a shape")
    return TensorType(dtype, tuple(shape))


def _like_type(shapes: Shapes, x: Value, *, dtype: DType | None, **_: object) -> TensorType:
    return TensorType(x.dtype if dtype is None else dtype, x.shape)


@op("RandomNormal", _given_type, random=True)
def random_normal(
    xp: ModuleType,
    *,
    shape: Sequence[int],
    dtype: DType = FLOAT32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Array:
    if seed is None and dtype == FLOAT32:
        return xp.random.default_rng().standard_normal(shape, FLOAT32) * scale + mean
    return narrowed(xp, _generator(xp, seed).standard_normal(shape) * scale + mean, dtype)


@op("RandomNormalLike", _like_type, random=True)
def random_normal_like(
    xp: ModuleType,
    x: Array,
    *,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Array:
    dtype = x.dtype if dtype is None else dtype
    return random_normal(xp, shape=x.shape, dtype=dtype, mean=mean, scale=scale, seed=seed)


@op("RandomUniform", _given_type, random=True)
def random_uniform(
    xp: ModuleType,
    *,
    shape: Sequence[int],
    dtype: DType = FLOAT32,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Array:
    return narrowed(xp, _generator(xp, seed).uniform(low, high, shape), dtype)


@op("RandomUniformLike", _like_type, random=True)
def random_uniform_like(
    xp: ModuleType,
    x: Array,
    *,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Array:
    dtype = x.dtype if dtype is None else dtype
    return random_uniform(xp, shape=x.shape, dtype=dtype, low=low, high=high, seed=seed)


@op("Bernoulli", _like_type, random=True)
def bernoulli(
    xp: ModuleType, x: Array, *, dtype: DType | None = None, seed: float | None = None
) -> Array:
    drawn = _generator(xp, seed).random_sample(x.shape) < widened(x)
    return narrowed(xp, drawn, x.dtype if dtype is None else dtype)


def _multinomial_type(
    shapes: Shapes, x: Value, *, dtype: DType, sample_size: int, seed: float | None
) -> TensorType:
    shapes.require(int(x.rank == 2), "shape {} is not [batch, classes]", x.shape)
    return TensorType(dtype, (x.shape[0], sample_size))


@op("Multinomial", _multinomial_type, random=True)
def multinomial(
    xp: ModuleType,
    logits: Array,
    *,
    dtype: DType = INT32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Array:
    logits = logits.astype(np.float64)
    running = xp.exp(logits - logits.max(1, keepdims=True)).cumsum(1)
    draws = _generator(xp, seed).random_sample((len(logits), sample_size)) * running[:, -1:]
    return (running[:, None, :-1] <= draws[..., None]).sum(2).astype(dtype)


@op("Dropout", lambda shapes, x, *_, seed: [x.tensor, TensorType(BOOL, x.shape)], random=True)
def dropout(
    xp: ModuleType,
    x: Array,
    ratio: Array | None = None,
    training: Array | None = None,
    *,
    seed: int | None = None,
) -> tuple[Array, Array]:
    if training is None or not training.item():
        return x, xp.ones(x.shape, BOOL)
    dropped = 0.5 if ratio is None else float(ratio.item())
    if not 0 <= dropped < 1:
        raise ValueError(f"the ratio must be at least 0 and below 1, but is {dropped}")
    kept = xp.asarray(_generator(xp, seed).random_sample(x.shape) >= dropped)
    return narrowed(xp, widened(x) * kept / (1 - dropped), x.dtype), kept
