"""Spreads one large batch over several interpreters, and joins their results."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import wait
from itertools import pairwise

import numpy as np

from plait.errors import InputError
from plait.graph.program import TensorSpec
from plait.graph.types import INT64, Array, Data, dtype_name, shape_text
from plait.ops.ragged import LOD_SUFFIX, checked_offsets
from plait.runtime.feeds import as_feed
from plait.runtime.interpreter import Interpreter, Names
from plait.runtime.requests import Fetch, Outputs


class SplitFetch:
    """The parts of a split batch, while they run."""

    def __init__(self, parts: Sequence[Fetch], ragged: Collection[str] = ()) -> None:
        self.parts = tuple(parts)
        self._offsets = {name + LOD_SUFFIX for name in ragged}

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
        """Each output, with the parts joined along its first axis and their offsets shifted."""
        parts = self.unmerged(timeout)
        pieces = {name: [part[name] for part in parts] for name in parts[0]}
        return {
            name: _merge_offsets(own) if name in self._offsets else merge(name, own)
            for name, own in pieces.items()
        }


def submit_split(
    interpreters: Sequence[Interpreter],
    feeds: Mapping[str, Data],
    fetch: Names = None,
    *,
    whole: Collection[str] = (),
    timeout: float | None = None,
) -> SplitFetch:
    """Give each interpreter a share of the rows. Only the caller knows that rows are independent.

    Feeds are cut along their first axis, except scalars and those named in `whole`. Ragged
    feeds are cut between the sequences of their outermost level.
    """
    if not interpreters:
        raise InputError("a split needs at least one interpreter")
    if unknown := sorted(set(whole).difference(feeds)):
        raise InputError(f"'{unknown[0]}' is to be kept whole, but is not among the feeds")
    ragged = _ragged(spec.name for spec in interpreters[0].program.inputs)
    companions = {name + LOD_SUFFIX for name in ragged}
    levels = {
        name: _levels(name, feeds, ragged)
        for name, feed in feeds.items()
        if name not in whole and name not in companions and np.ndim(feed)
    }
    counts = {name: len(lod[-1]) - 1 if lod else len(feeds[name]) for name, lod in levels.items()}
    if len(set(counts.values())) != 1:
        listed = ", ".join(f"'{name}' has {count}" for name, count in counts.items())
        unit = "rows or sequences" if ragged else "rows"
        raise InputError(
            f"a split needs feeds with equally many {unit}, but {listed or 'none has any'}"
        )
    total = max(counts.values())
    shares = max(1, min(len(interpreters), total))
    bounds = [total * share // shares for share in range(shares + 1)]
    parts = []
    for interpreter, (start, stop) in zip(interpreters, pairwise(bounds), strict=False):
        share = dict(feeds)
        for name, lod in levels.items():
            share |= _cut(name, feeds[name], lod, start, stop)
        parts.append(interpreter.submit(share, fetch, timeout, alone=True))
    return SplitFetch(parts, _ragged(spec.name for spec in interpreters[0].program.outputs))


def _ragged(declared: Iterable[str]) -> set[str]:
    """The names that have a companion of offsets."""
    names = set(declared)
    return {name for name in names if name + LOD_SUFFIX in names}


def _levels(name: str, feeds: Mapping[str, Data], ragged: Collection[str]) -> list[Array]:
    """A feed's offsets, from the innermost level."""
    levels: list[Array] = []
    while name in ragged:
        items = levels[-1] if levels else feeds[name]
        name += LOD_SUFFIX
        given = as_feed(TensorSpec(name, INT64, None, "optional"), feeds.get(name))
        try:
            levels.append(checked_offsets(np, items, given, name=name, nested=bool(levels)))
        except ValueError as error:
            raise InputError(str(error)) from error
    return levels


def _cut(name: str, feed: Data, levels: Sequence[Array], start: int, stop: int) -> dict[str, Data]:
    """The outermost items from `start` to `stop`, with offsets that count from 0 again."""
    share = {}
    for depth, offsets in reversed(list(enumerate(levels, 1))):
        share[name + LOD_SUFFIX * depth] = offsets[start : stop + 1] - offsets[start]
        start, stop = offsets[start], offsets[stop]
    return share | {name: feed[start:stop]}


def _merge_offsets(parts: Sequence[Array]) -> Array:
    """Each part's offsets go on from where the last part's ended."""
    return np.cumsum(np.concatenate([parts[0][:1], *map(np.diff, parts)]))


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
