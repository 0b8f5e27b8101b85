"""A long `data` array, read a piece at a time so that no parser holds the GIL for long."""

import math
import struct
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import orjson

from plait import InputError
from plait_server.protocol import elements, json_text
from plait_server.protocol.datatypes import Array, DType
from plait_server.protocol.limits import MAX_RANK

PIECE_BYTES = 128 * 1024

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))


@dataclass(frozen=True)
class LongData:
    """`text[start:end]` runs from the first bracket to the last, and holds no object.

    `skeleton` is all of `text` with its strings blanked.
    """

    text: bytes
    skeleton: bytearray
    start: int
    end: int

    def to_array(self, dtype: DType, shape: Sequence[int]) -> Array:
        # Every element takes two bytes of text, whatever the shape claims.
        flat = np.empty(min(math.prod(shape), (self.end - self.start) // 2), dtype)
        structure, count = bytearray(), 0
        for part, piece, span in self._pieces():
            structure += part
            try:
                array = _plain_floats(piece, dtype)
                if array is None:
                    array = elements.convert(_elements(piece, span), dtype)
            except elements.ElementError as error:
                raise elements.ElementError(count + error.index, error.fault) from None
            if (count := count + len(array)) <= len(flat):
                flat[count - len(array) : count] = array
            let_others_run()
        nesting = _nesting(structure)
        # Brackets and commas alone cannot tell empty rows from rows of one.
        if count != math.prod(nesting) and (count, nesting[-1]) != (0, 1):
            raise InputError(elements.RAGGED)
        elements.require_fit(count, nesting, shape)
        return elements.reshape(flat, shape)

    def _pieces(self) -> Iterator[tuple[bytearray, bytes, tuple[int, int]]]:
        """The brackets and commas of each piece, its text as a closed list, and where it lies."""
        start, depth = self.start, 0
        while start < self.end:
            comma = self.skeleton.find(b",", start + PIECE_BYTES, self.end)
            end = self.end if comma < 0 else comma
            structure = self._structure(start, end)
            opened, depth = depth, depth + structure.count(b"[") - structure.count(b"]")
            if depth > MAX_RANK:
                raise InputError(elements.TOO_DEEP)
            if depth <= 0 and comma >= 0:
                raise _broken(start, end)
            piece = b"".join([b"[" * opened, memoryview(self.text)[start:end], b"]" * depth])
            yield structure + b"," * (comma >= 0), piece, (start, end)
            start = end + 1

    def _structure(self, start: int, end: int) -> bytearray:
        """A piece runs on past its usual length only to end its last element, and its rows."""
        structure = bytearray()
        for part in range(start, end, PIECE_BYTES):
            window = self.skeleton[part : min(part + PIECE_BYTES, end)]
            structure += window.translate(None, _ALL_BUT_STRUCTURE)
            if len(structure) > PIECE_BYTES + 2 * MAX_RANK:
                raise InputError(elements.TOO_DEEP)
        return structure


def let_others_run() -> None:
    """NumPy drops the GIL and takes it straight back, which restarts a waiting thread's clock.

    That thread would never demand its turn. A real pause lets it in.
    """
    time.sleep(1e-6)


def _broken(start: int, end: int) -> InputError:
    return InputError(f"not valid JSON between bytes {start} and {end}")


def _plain_floats(piece: bytes, dtype: DType) -> Array | None:
    """Twice as fast as the general way, if the piece holds only numbers that fit a float dtype."""
    if dtype.char not in "fd" or b"u" in piece or b"a" in piece:  # true and false would pack
        return None
    if len(piece) > 2 * PIECE_BYTES:  # orjson reserves many times the length of its text
        return None
    try:
        values = _leaves(orjson.loads(piece))
        return np.frombuffer(struct.pack(f"={len(values)}{dtype.char}", *values), dtype)
    except orjson.JSONDecodeError, struct.error, OverflowError:
        return None


def _elements(piece: bytes, span: tuple[int, int]) -> list[Any]:
    try:
        values = json_text.parse(piece)
    except InputError:
        raise _broken(*span) from None
    return _leaves(values)


def _leaves(values: list[Any]) -> list[Any]:
    while values and type(values[0]) is list:
        if set(map(type, values)) != {list}:
            raise InputError(elements.RAGGED)
        values = list(chain.from_iterable(values))
    return values


def _nesting(structure: bytearray) -> list[int]:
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
