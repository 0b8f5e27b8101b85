"""Starts a run. Feeds of shapes that have come before skip the checks that those have passed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from plait.backends.backend import Backend
from plait.cache.memory import MemoryCache
from plait.graph.dims import Symbol
from plait.graph.types import Data
from plait.runtime.control import Control
from plait.runtime.entry import Entry
from plait.runtime.executable import BUILDS, GENERAL, BuildKey, LostWagerError, executable_for
from plait.runtime.run import Run


class _Opening(NamedTuple):
    """It only names its build, so that it keeps nothing alive that the caches have let go."""

    build: BuildKey
    symbols: Mapping[Symbol, int]


_OPENINGS: MemoryCache[_Opening] = MemoryCache(4096, 4096, lambda opening: 1)


def open_run(
    entry: Entry, backend: Backend, feeds: Sequence[Data], control: Control, depth: int
) -> Run:
    """Check the feeds, and find or make their build and first plan."""
    types = [(feed.dtype, feed.shape) if isinstance(feed, np.ndarray) else None for feed in feeds]
    key = entry.key, backend.key, *types
    if (known := _OPENINGS.find(key)) and (executable := BUILDS.find(known.build)):
        return Run(executable, feeds, control, depth, known.symbols)
    kinds = entry.kinds_of(feeds)
    try:
        run = Run(executable_for(entry, kinds, backend, feeds), feeds, control, depth)
    except LostWagerError:
        return Run(executable_for(entry, kinds, backend, feeds, GENERAL), feeds, control, depth)
    if not run.executable.deciding_feeds:
        _OPENINGS.get(key, lambda: _Opening(run.executable.key, dict(run.symbols)))
    return run
