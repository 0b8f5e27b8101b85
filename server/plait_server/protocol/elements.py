"""Parsed JSON becomes an array, without NumPy's silent conversions.

Good input is checked by loops that run in C. Python walks the elements only to name a bad one.
"""

import json
import math
import operator
from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from plait import InputError
from plait_server.protocol.datatypes import TEXT, Array, DType
from plait_server.protocol.json_text import NonFinite
from plait_server.protocol.limits import MAX_RANK

_NUMBERS = frozenset({int, float, NonFinite})
_CONTAINERS: dict[type, str] = {list: "a list", dict: "an object"}
_EXACT_DOUBLES = 2**53

RAGGED = "the rows of data differ in length"
TOO_DEEP = f"data is nested more than {MAX_RANK} deep"


class ElementError(InputError):
    def __init__(self, index: int, fault: str) -> None:
        super().__init__(f"element {index} {fault}")
        self.index, self.fault = index, fault


def to_array(data: Any, dtype: DType, shape: Sequence[int] | None = None) -> Array:
    """`data` is flat or nested. With no `shape`, its nesting gives one."""
    values, nesting = _flatten(data)
    if shape is None:
        shape = nesting
    require_fit(len(values), nesting, shape)
    return reshape(convert(values, dtype), shape)


def require_fit(count: int, nesting: list[int], shape: Sequence[int]) -> None:
    if count != math.prod(shape):
        raise InputError(
            f"shape {list(shape)} needs {math.prod(shape)} elements, but data has {count}"
        )
    if len(nesting) > 1 and count and not _splits(nesting) <= _splits(shape):
        raise InputError(f"data is nested as {nesting}, which does not fit shape {list(shape)}")


def convert(values: list[Any], dtype: DType) -> Array:
    return (_text if dtype == TEXT else _CONVERTERS.get(dtype.kind, _floats))(values, dtype)


def reshape(flat: Array, shape: Sequence[int]) -> Array:
    try:
        return flat.reshape(shape)
    except ValueError:  # no elements, but other dims beyond what an array can have
        raise InputError(f"shape {list(shape)} is too large") from None


def _flatten(data: Any) -> tuple[list[Any], list[int]]:
    if type(data) is not list:
        return [data], []
    values, nesting = data, [len(data)]
    while values and type(values[0]) is list:
        if set(map(type, values)) != {list} or len(set(map(len, values))) > 1:
            raise InputError(RAGGED)
        if len(nesting) == MAX_RANK:
            raise InputError(TOO_DEEP)
        nesting.append(len(values[0]))
        values = list(chain.from_iterable(values))
    return values, nesting


def _splits(shape: Sequence[int]) -> set[int]:
    """The row count at each depth. Nesting may skip axes, but not cut across them."""
    return set(accumulate(shape, operator.mul, initial=1))


def _bad_element(values: list[Any], is_good: Callable[[Any], bool], cause: str) -> InputError:
    index = next(index for index, value in enumerate(values) if not is_good(value))
    value = values[index]
    if type(value) is float and math.isinf(value):
        return ElementError(index, "overflows")
    shown = _CONTAINERS.get(type(value)) or json.dumps(value, default=str)
    return ElementError(index, f"is {shown:.40}, which {cause}")


def _types_among(values: list[Any], allowed: frozenset[type], cause: str) -> set[type]:
    types: set[type] = set(map(type, values))
    if not types <= allowed:
        raise _bad_element(values, lambda value: type(value) in allowed, cause)
    return types


def _floats(values: list[Any], dtype: DType) -> Array:
    _types_among(values, _NUMBERS, "is not a number")

    def fits(value: float) -> bool:
        try:
            return type(value) is NonFinite or math.isfinite(dtype.type(float(value)))
        except OverflowError:
            return False

    with np.errstate(over="ignore"):
        try:
            array = np.fromiter(values, np.float64, len(values)).astype(dtype, copy=False)
            infinite = np.isinf(array).nonzero()[0].tolist()
            if not infinite or set(map(type, map(values.__getitem__, infinite))) == {NonFinite}:
                return array
        except OverflowError:
            pass
        raise _bad_element(values, fits, f"overflows {dtype}")


def _integers(values: list[Any], dtype: DType) -> Array:
    if not _types_among(values, _NUMBERS, "is not a number") <= {int}:
        values = _whole_numbers(values)
    try:
        return np.array(values, dtype)
    except OverflowError:
        limits = np.iinfo(dtype)
        raise _bad_element(
            values, lambda value: limits.min <= value <= limits.max, f"overflows {dtype}"
        ) from None


def _whole_numbers(values: list[Any]) -> list[int]:
    written_as_floats = np.fromiter(filter(float.__instancecheck__, values), np.float64)
    if (np.abs(written_as_floats) >= _EXACT_DOUBLES).any():
        raise _bad_element(
            values,
            lambda value: type(value) is int or not abs(value) >= _EXACT_DOUBLES,
            "is too large to be exact unless written as a plain integer",
        )
    if (written_as_floats != np.trunc(written_as_floats)).any():
        raise _bad_element(values, lambda value: value % 1 == 0, "is not a whole number")
    return list(map(int, values))


def _booleans(values: list[Any], dtype: DType) -> Array:
    cause = "is not true, false, 0 or 1"
    _types_among(values, _NUMBERS | {bool}, cause)
    if not set(values) <= {0, 1}:
        raise _bad_element(values, lambda value: value in (0, 1), cause)
    return np.array(values, dtype)


def _text(values: list[Any], dtype: DType) -> Array:
    _types_among(values, frozenset({str}), "is not a string")
    try:
        "".join(values).encode()
    except UnicodeEncodeError:
        raise InputError("data holds half of a surrogate pair, which is not text") from None
    return np.array(values, dtype)


_CONVERTERS = {"b": _booleans, "i": _integers, "u": _integers}
