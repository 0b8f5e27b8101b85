"""JSON as the protocol speaks it: with bare NaN, Infinity and -Infinity."""

import json
from collections import Counter
from typing import Any

import numpy as np
import orjson
import pydantic_core

from plait import InputError
from plait_server.protocol.datatypes import TEXT, Array, dtype_of

_NOT_FOR_ORJSON = frozenset({TEXT, dtype_of("FP16"), dtype_of("BF16")})
# A writer holds the GIL until it ends, so a long array is written in pieces.
_PIECE_ELEMENTS = 8 * 1024
# orjson writes whatever is not finite as null.
_NULL = ord("n")

# A float32 whose shortest text, read as a double and then narrowed, gives its neighbour.
_ROUNDS_TWICE = b"7.038531e-26"


class NonFinite(float):
    """A NaN or an infinity that was written as one, unlike a number that overflowed."""


def parse(text: bytes) -> Any:
    """Of a repeated key, the last value counts: the fast parsers cannot tell that there is one."""
    try:
        return pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError:
        return _parse_slowly(text)


def parse_with_unique_keys(text: bytes) -> Any:
    return _parse_slowly(text, object_pairs_hook=_unique_members)


def _parse_slowly(text: bytes, **options: Any) -> Any:
    try:
        return json.loads(text, parse_constant=NonFinite, **options)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def _unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{key!r} is given twice")
    return members


def dump_elements(array: Array) -> bytes:
    """A flat JSON list from which every element reads back exactly."""
    flat = array.ravel()
    if len(flat) > _PIECE_ELEMENTS:
        pieces = [
            dump_elements(flat[start : start + _PIECE_ELEMENTS])
            for start in range(0, len(flat), _PIECE_ELEMENTS)
        ]
        return b",".join([pieces[0][:-1], *(piece[1:-1] for piece in pieces[1:-1]), pieces[-1][1:]])
    if flat.dtype in _NOT_FOR_ORJSON:
        if flat.dtype == TEXT:
            return orjson.dumps(flat.tolist())
        flat = flat.astype(np.float32)
    text = orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)
    if _NULL in text or text.find(_ROUNDS_TWICE) >= 0:
        return pydantic_core.to_json(flat.tolist(), inf_nan_mode="constants")
    return text
