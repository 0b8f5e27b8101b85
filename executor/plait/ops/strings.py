"""Ops on text. Text tensors are always NumPy's, whatever the place."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import INT64, STRING, Array, TensorType
from plait.ops.elementwise import broadcast_type
from plait.ops.registry import op
from plait.ops.shapes import Shapes


@op("StringConcat", broadcast_type)
def string_concat(xp: ModuleType, a: Array, b: Array) -> Array:
    return a + b


def _string_split_type(shapes: Shapes, x: Value, **_: object) -> list[TensorType]:
    return [TensorType(STRING, (*x.shape, shapes.fresh())), TensorType(INT64, x.shape)]


@op("StringSplit", _string_split_type)
def string_split(
    xp: ModuleType, x: Array, *, delimiter: str = "", maxsplit: int = -1
) -> tuple[Array, Array]:
    parts = [text.split(delimiter or None, maxsplit) for text in x.flat]
    counts = np.array(list(map(len, parts)), INT64)
    width = counts.max(initial=0)
    table = np.full((x.size, width), "", STRING)
    table[np.arange(width) < counts[:, None]] = [part for row in parts for part in row]
    return table.reshape(*x.shape, width), counts.reshape(x.shape)


def _normalizer_type(shapes: Shapes, x: Value, **_: object) -> TensorType:
    return TensorType(STRING, (*[1] * (x.rank - 1), shapes.fresh()))


@op("StringNormalizer", _normalizer_type)
def string_normalizer(
    xp: ModuleType,
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Array:
    """Cases change by Unicode's rules, which are those of every locale but a few."""
    if locale[:2].lower() in ("az", "lt", "tr"):
        raise ValueError(f"the rules of case for locale '{locale}' are not supported")
    if not x.ndim or x.shape[:-1] not in ((), (1,)):
        raise ValueError(f"the input must be one row, but has shape {list(x.shape)}")
    change = {"NONE": str.__str__, "LOWER": str.lower, "UPPER": str.upper}[case_change_action]
    fold = str if is_case_sensitive else str.lower
    dropped = set(map(fold, stopwords))
    kept = [change(text) for text in x.flat if fold(text) not in dropped]
    return np.array(kept or [""], STRING).reshape(*x.shape[:-1], -1)
