"""Long `data` arrays of numbers, read a piece at a time.

A parser holds the GIL until it ends, which would stop the event loop for as long. So these arrays
are cut out of the text, and the rest is parsed without them.
"""

import contextlib
import math
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from plait import InputError
from plait_server.protocol import elements, json_text
from plait_server.protocol.datatypes import Array, DType
from plait_server.protocol.schemas import MAX_RANK

PIECE_BYTES = 128 * 1024

# NumPy drops the GIL and takes it straight back, which restarts a waiting thread's clock and so
# keeps it from ever demanding its turn. A real pause lets it in.
_PAUSE_SECONDS = 1e-6

# A quote after a letter and before a colon can only end a key, so this never matches in a string.
_OPENING = re.compile(rb'"data"\s*:\s*(?=\[)')
_END_OF_MEMBER = re.compile(rb'\s*(?:\}|,\s*"[^"\\]*"\s*:)')
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))


@dataclass(frozen=True)
class LongData:
    """`text[start:end]` runs from the first bracket to the last, and holds no string or object."""

    text: bytes
    start: int
    end: int

    def to_array(self, dtype: DType, shape: Sequence[int]) -> Array:
        structures, arrays, count = [], [], 0
        for structure, values in self._pieces():
            structures.append(structure)
            try:
                arrays.append(elements.convert(values, dtype))
            except elements.ElementError as error:
                raise elements.ElementError(count + error.index, error.fault) from None
            count += len(values)
            time.sleep(_PAUSE_SECONDS)
        nesting = _nesting(b"".join(structures))
        # Brackets and commas alone cannot tell empty rows from rows of one.
        if count != math.prod(nesting) and (count, nesting[-1]) != (0, 1):
            raise InputError(elements.RAGGED)
        elements.require_fit(count, nesting, shape)
        return elements.reshape(np.concatenate(arrays), shape)

    def _pieces(self) -> Iterator[tuple[bytes, list[Any]]]:
        """The brackets and commas of each piece, and its elements."""
        start, depth = self.start, 0
        while start < self.end:
            comma = self.text.find(b",", start + PIECE_BYTES, self.end)
            end = self.end if comma < 0 else comma
            piece = self.text[start:end]
            structure = piece.translate(None, _ALL_BUT_STRUCTURE)
            opened, depth = depth, depth + structure.count(b"[") - structure.count(b"]")
            values = None
            if depth > 0 or comma < 0:
                with contextlib.suppress(InputError):
                    values = json_text.parse(b"[" * opened + piece + b"]" * depth)
            if values is None:
                raise InputError(f"not valid JSON between bytes {start} and {end}")
            yield structure + b"," * (comma >= 0), _leaves(values)
            start = end + 1


def parse(text: bytes) -> Any:
    """Like `json_text.parse`, but an input's long `data` is left as a `LongData`."""
    stand_ins: dict[str, LongData] = {}
    parts, position = [], 0
    for data in _find(text):
        stand_in = secrets.token_hex(16)
        stand_ins[stand_in] = data
        parts += [text[position : data.start], f'"{stand_in}"'.encode()]
        position = data.end
    if stand_ins:
        # Any other document is an error, whose message should describe the text as it was sent.
        with contextlib.suppress(InputError, LookupError, TypeError, AttributeError):
            document = json_text.parse(b"".join([*parts, text[position:]]))
            for tensor in document["inputs"]:
                if isinstance(name := tensor.get("data"), str) and name in stand_ins:
                    tensor["data"] = stand_ins[name]
            return document
    return json_text.parse(text)


def _find(text: bytes) -> Iterator[LongData]:
    position = 0
    while opening := _OPENING.search(text, position):
        start, position = opening.end(), len(text)
        for stop in (b'"', b"{", b"}"):
            if (found := text.find(stop, start, position)) >= 0:
                position = found
        end = text.rfind(b"]", start, position) + 1
        if end - start > PIECE_BYTES // 16 and _END_OF_MEMBER.match(text, end):
            yield LongData(text, start, end)


def _leaves(values: list[Any]) -> list[Any]:
    while values and type(values[0]) is list:
        if set(map(type, values)) != {list}:
            raise InputError(elements.RAGGED)
        values = list(chain.from_iterable(values))
    return values


def _nesting(structure: bytes) -> list[int]:
    """Measured on the first row at each depth. All other rows must look the same."""
    depth = structure[: MAX_RANK + 1].partition(b",")[0].count(b"[")
    if depth > MAX_RANK:
        raise InputError(elements.TOO_DEEP)
    nesting: list[int] = []
    row = b""
    for level in range(1, depth + 1):
        length = structure.find(b"]" * level) + level - (depth - level)
        count = (length - 1) // (len(row) + 1)
        row = b"[" + (row + b",") * (count - 1) + row + b"]"
        nesting.insert(0, count)
    if row != structure:
        raise InputError(elements.RAGGED)
    return nesting
