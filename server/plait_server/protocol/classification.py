"""Triton's classification extension: an output becomes its highest scores, as text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import InputError
from plait_server.protocol.datatypes import TEXT, Array
from plait_server.protocol.limits import MAX_STRINGS


def top_classes(name: str, scores: Any, count: int, labels: Sequence[str], batched: bool) -> Array:
    """`score:index` or `score:index:label`, best first. Of equal scores the first wins."""
    if not isinstance(scores, np.ndarray) or scores.dtype == TEXT:
        raise InputError(f"output {name!r}: classification needs a tensor of numbers")
    batch = scores.shape[:1] if batched else ()
    rows = scores.reshape(math.prod(batch), math.prod(scores.shape[len(batch) :]))
    count = min(count, rows.shape[1])
    if len(rows) * count > MAX_STRINGS:
        raise InputError(f"output {name!r}: classification gives at most {MAX_STRINGS} strings")
    if is_whole := rows.dtype.kind in "biu":
        keys = ~rows  # reverses the order, and unlike a minus never overflows
    else:
        rows = rows.astype(np.float64 if rows.itemsize > 4 else np.float32, copy=False)
        keys = -rows
    best = np.argsort(keys, axis=1, kind="stable")[:, :count]

    def text(score: float, index: int) -> str:
        label = f":{labels[index]}" if index < len(labels) and labels[index] else ""
        return f"{score:{'d' if is_whole else 'f'}}:{index}{label}"

    pairs = np.take_along_axis(rows, best, 1).ravel().tolist(), best.ravel().tolist()
    return np.array(list(map(text, *pairs, strict=True)), TEXT).reshape(*batch, count)
