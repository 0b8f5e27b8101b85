"""gzip and deflate, over the whole body of an infer request or reply."""

import zlib
from collections.abc import Iterable
from functools import lru_cache

from plait import InputError

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_WRAPPERS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}
# Higher levels shrink tensors by a few percent more, and take several times as long.
_LEVEL = 1

CODINGS = frozenset({*_WRAPPERS, b"x-gzip"})


def decompress(body: bytes, most: int) -> bytes:
    """Stops after `most` bytes, so a result of that length may not be all there is."""
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        content = stream.decompress(body, most)
    except zlib.error as error:
        cause = str(error).rpartition(": ")[2]
        raise InputError(f"the body is not gzip or zlib data: {cause}") from None
    if len(content) < most and not stream.eof:
        raise InputError("the compressed body was cut short")
    if stream.unused_data:
        raise InputError(f"{len(stream.unused_data)} bytes follow the end of the compressed body")
    return content


def compress(parts: Iterable[bytes | memoryview], coding: bytes) -> bytes:
    stream = zlib.compressobj(_LEVEL, wbits=_WRAPPERS[coding])
    return b"".join([*map(stream.compress, parts), stream.flush()])


@lru_cache(32)
def preferred_coding(accepted: bytes) -> bytes | None:
    """The coding that an Accept-Encoding header asks for, by naming it alone or by its weight.

    HTTP libraries list all that they can read on every request. That is no wish for compression,
    which on a local network costs more time than it saves.
    """
    weights = {}
    for item in accepted.lower().replace(b" ", b"").split(b","):
        coding, _, weight = item.partition(b";q=")
        try:
            weights[coding] = float(weight or 1)
        except ValueError:
            return None
    if len(weights) > 1 and set(weights.values()) == {1}:
        return None
    others = weights.get(b"*", 0) if len(weights) > 1 else 0
    best = max((b"identity", *_WRAPPERS), key=lambda coding: weights.get(coding, others))
    return best if best in _WRAPPERS else None
