"""Spreads one large batch over several interpreters, and joins their results."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import wait
from itertools import pairwise

import numpy as np

from plait.errors import InputError
from plait.graph.types import Data, dtype_name, shape_text
from plait.runtime.interpreter import Interpreter, Names
from plait.runtime.requests import Fetch, Outputs


class SplitFetch:
    """The parts of a split batch, while they run."""

    def __init__(self, parts: Sequence[Fetch]) -> None:
        self.parts = tuple(parts)

    def done(self) -> bool:
        return all(part.done() for part in self.parts)

    def cancel(self) -> None:
        for part in self.parts:
            part.cancel()

    def unmerged(self, timeout: float | None = None) -> list[Outputs]:
        """Each part's outputs, in the order of the rows. If a part fails, the rest are stopped."""
        done, running = wait(self.parts, timeout, "FIRST_EXCEPTION")
        for part in done:
            if not part.cancelled() and (error := part.exception()):
                self.cancel()
                raise error
        if running:
            raise TimeoutError("the parts are still running")
        return [part.result() for part in self.parts]

    def merged(self, timeout: float | None = None) -> Outputs:
        """Each output, with the parts joined along its first axis."""
        parts = self.unmerged(timeout)
        return {name: merge(name, [part[name] for part in parts]) for name in parts[0]}


def submit_split(
    interpreters: Sequence[Interpreter],
    feeds: Mapping[str, Data],
    fetch: Names = None,
    *,
    whole: Collection[str] = (),
    timeout: float | None = None,
) -> SplitFetch:
    """Give each interpreter a share of the rows. Only the caller knows that rows are independent.

    Feeds are cut along their first axis, except scalars and those named in `whole`.
    """
    if not interpreters:
        raise InputError("a split needs at least one interpreter")
    if unknown := sorted(set(whole).difference(feeds)):
        raise InputError(f"'{unknown[0]}' is to be kept whole, but is not among the feeds")
    rows = {name: len(feed) for name, feed in feeds.items() if name not in whole and np.ndim(feed)}
    if len(set(rows.values())) != 1:
        counts = ", ".join(f"'{name}' has {count}" for name, count in rows.items())
        raise InputError(
            f"a split needs feeds with equally many rows, but {counts or 'none has any'}"
        )
    total = max(rows.values())
    shares = max(1, min(len(interpreters), total))
    bounds = [total * share // shares for share in range(shares + 1)]
    return SplitFetch(
        [
            interpreter.submit(
                {name: feed[start:stop] if name in rows else feed for name, feed in feeds.items()},
                fetch,
                timeout,
                alone=True,
            )
            for interpreter, (start, stop) in zip(interpreters, pairwise(bounds), strict=False)
        ]
    )


def merge(name: str, parts: Sequence[Data]) -> Data:
    """Tensors are joined along the first axis, scalars are stacked, and sequences item by item."""
    present = [part for part in parts if part is not None]
    if not present:
        return None
    if any(isinstance(part, list) for part in present):
        lengths = [len(part) if isinstance(part, list) else "a tensor" for part in present]
        if len(set(lengths)) > 1:
            raise InputError(f"cannot merge '{name}': its sequences have lengths {lengths}")
        return [merge(f"{name}[{n}]", items) for n, items in enumerate(zip(*present, strict=True))]
    # A part without rows says nothing of the type, unless no part has any.
    filled = [np.atleast_1d(part) for part in present if part.shape[:1] != (0,)] or present[:1]
    first = filled[0]
    for part in filled:
        if part.dtype != first.dtype or part.shape[1:] != first.shape[1:]:
            types = (dtype_name(side.dtype) + shape_text(side.shape) for side in (first, part))
            raise InputError(f"cannot merge '{name}': its parts are {' and '.join(types)}")
    return np.concatenate(filled)
