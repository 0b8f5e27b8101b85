"""Conversions between element types."""

from types import ModuleType

import ml_dtypes
import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim, Expr, UndecidedError
from plait.graph.ir import Value
from plait.graph.types import BOOL, INT64, STRING, Array, DType, TensorType, dtype_name
from plait.ops.numeric import is_float, on_dims, widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes

_POWERS_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)


def _cast_dim(dim: Dim, *, to: DType, **_: object) -> Dim:
    if to == BOOL:
        return 1 - dims.equal(dim, 0)
    # Extents fit in 32 bits, but a fed value might wrap.
    if to != INT64 and isinstance(dim, Expr) and any(s.signed for s in dims.symbols_of([dim])):
        raise UndecidedError(dim)
    return dim


@op("Cast", lambda shapes, x, *, to, **_: TensorType(to, x.shape), symbolic=on_dims(_cast_dim))
def cast(
    xp: ModuleType, x: Array, *, to: DType, saturate: int = 1, round_mode: str = "up"
) -> Array:
    if x.dtype == to:
        return x
    if to == STRING:
        return _as_text(x)
    x = _parsed(x, to) if x.dtype == STRING else widened(x)
    if x.dtype.kind == "V":
        x = x.astype(np.int8)  # The narrow integers convert only to NumPy's own types.
    if to == _POWERS_OF_TWO:
        return _as_power_of_two(xp, x, saturate, round_mode)
    if saturate and to.name.startswith("float8"):
        largest = float(ml_dtypes.finfo(to).max)  # type: ignore[no-untyped-call]
        x = xp.clip(x, -largest, largest)
    elif to.kind == "V" and not is_float(to):
        x = x.astype(INT64)
    return xp.asarray(x).astype(to)


@op("CastLike", lambda shapes, x, like, **_: TensorType(like.dtype, x.shape))
def cast_like(
    xp: ModuleType, x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up"
) -> Array:
    return cast(xp, x, to=like.dtype, saturate=saturate, round_mode=round_mode)


def _as_text(x: Array) -> Array:
    if not is_float(x.dtype):
        return x.astype(x.dtype if x.dtype.kind in "iu" else INT64).astype(str).astype(STRING)
    x = widened(x)
    special = [np.isnan(x), x == np.inf, x == -np.inf]
    return np.select(special, ["NaN", "INF", "-INF"], np.char.mod("%.8g", x)).astype(STRING)


def _parsed(x: Array, to: DType) -> Array:
    if to.kind not in "iu":
        return x.astype(np.float64)

    def integer(text: str) -> int:
        # Going through a float would lose the digits of a large integer.
        return int(text) if text.strip().lstrip("+-").isdigit() else int(float(text))

    try:
        return np.vectorize(integer, otypes=[to])(x)
    except OverflowError as error:
        raise ValueError(f"a number does not fit {to.name}: {error}") from error


def _as_power_of_two(xp: ModuleType, x: Array, saturate: int, round_mode: str) -> Array:
    """Float8 E8M0 is a biased exponent alone, with 255 for NaN."""
    thresholds = {"up": np.nextafter(0.5, 1), "nearest": 0.75, "down": 1}
    if round_mode not in thresholds:
        raise ValueError(f"'{round_mode}' is not a rounding mode")
    magnitude = xp.abs(x.astype(np.float64))
    fraction, exponent = xp.frexp(xp.clip(magnitude, 2.0**-200, 2.0**200))
    code = exponent + 126 + (fraction >= thresholds[round_mode])
    invalid = xp.isnan(magnitude) | (((code < 0) | (code > 254)) & (not saturate))
    return xp.where(invalid, 255, xp.clip(code, 0, 254)).astype(np.uint8).view(_POWERS_OF_TWO)


def _check_same_width(source: DType, to: DType) -> None:
    if source.itemsize != to.itemsize or STRING in (source, to):
        raise ValueError(f"cannot read the bits of {dtype_name(source)} as {dtype_name(to)}")


def _bit_cast_type(shapes: Shapes, x: Value, *, to: DType) -> TensorType:
    _check_same_width(x.dtype, to)
    return TensorType(to, x.shape)


@op("BitCast", _bit_cast_type)
def bit_cast(xp: ModuleType, x: Array, *, to: DType) -> Array:
    _check_same_width(x.dtype, to)
    return x.view(to)
