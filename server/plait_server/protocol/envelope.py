"""A long JSON request, parsed without its long `data` arrays.

A parser holds the GIL until it ends, which would stop the event loop for as long. So these arrays
are cut out of the text, and the rest, whose length is limited, is parsed without them.
"""

import contextlib
import re
import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np

from plait import InputError
from plait_server.protocol import json_text, long_data
from plait_server.protocol.limits import MAX_ENVELOPE_BYTES
from plait_server.protocol.long_data import LongData

# A quote after a letter and before a colon can only end a key, so this never matches in a string.
_OPENING = re.compile(rb'"data"\s*+:\s*+(?=\[)')
_END_OF_MEMBER = re.compile(rb'\s*+(?:\}|,\s*+"[^"\\]*+"\s*+:)')


def parse(text: bytes) -> Any:
    """Like `json_text.parse`, but an input's long `data` is left as a `LongData`."""
    stand_ins: dict[str, LongData] = {}
    parts, position = [], 0
    for data in _find(text):
        stand_in = secrets.token_hex(16)
        stand_ins[stand_in] = data
        parts += [text[position : data.start], f'"{stand_in}"'.encode()]
        position = data.end
    if not stand_ins:
        return json_text.parse(text)
    try:
        document = json_text.parse(b"".join([*parts, text[position:]]))
    except InputError as error:
        # Its line and column would be those of a text that the client never sent.
        raise InputError(str(error).partition(": line ")[0]) from None
    # What is not a request is refused later, with the reason.
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        for tensor in document["inputs"]:
            if isinstance(name := tensor.get("data"), str) and name in stand_ins:
                tensor["data"] = stand_ins[name]
    return document


def _find(text: bytes) -> Iterator[LongData]:
    skeleton = _without_strings(text)
    position, reach = 0, MAX_ENVELOPE_BYTES
    while opening := _OPENING.search(text, position, reach):
        start, position = opening.end(), len(text)
        for stop in (b":", b"}", b"{"):
            if (found := skeleton.find(stop, start, position)) >= 0:
                position = found
        end = skeleton.rfind(b"]", start, position) + 1
        if end - start > long_data.PIECE_BYTES // 512 and _END_OF_MEMBER.match(
            text, end, reach + end - start
        ):
            reach += end - start
            yield LongData(text, skeleton, start, end)
        position = max(start, end)
    if len(text) > reach:
        raise InputError(
            f"not valid JSON, or more than {MAX_ENVELOPE_BYTES} bytes of it are outside the "
            '"data" lists of its inputs; was the body cut short?'
        )


def _without_strings(text: bytes) -> bytearray:
    skeleton, is_inside = bytearray(), False
    while (start := len(skeleton)) < len(text):
        window = text[start : start + long_data.PIECE_BYTES + 1]
        if is_inside or b'"' in window:
            window = window.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
            # An escape that the window's end would split is left for the next one.
            window = window.removesuffix(b"\\") or b" "
            codes = np.frombuffer(window, np.uint8)
            inside = np.logical_xor.accumulate(codes == ord('"')) ^ is_inside
            window = np.where(inside, np.uint8(ord(" ")), codes).tobytes()
            is_inside = bool(inside[-1])
            long_data.let_others_run()
        skeleton += window
    return skeleton
