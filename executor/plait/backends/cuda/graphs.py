"""A slot's CUDA graphs: a script runs plainly once, is captured next, and is replayed after."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from enum import Enum
from typing import Any

from cupy.cuda import driver, runtime

from plait.backends.cuda.blas import BlasError
from plait.backends.cuda.memory import EXCLUSIVE

CUDA_ERRORS = (runtime.CUDARuntimeError, driver.CUDADriverError, BlasError)

_MOST_GRAPHS = 256
_MOST_SEEN = 1024

_log = logging.getLogger(__name__)


class _Uncaptured(Enum):
    SEEN = "has run once, which has warmed up all that it calls"
    REFUSED = "could not be captured"


class Graphs:
    """Shapes that come only once are remembered apart, so that they evict no graph."""

    def __init__(self) -> None:
        self._graphs: OrderedDict[Hashable, Any] = OrderedDict()
        self._others: OrderedDict[Hashable, _Uncaptured] = OrderedDict()
        self.captures = self.replays = self.fallbacks = 0

    def count(self) -> int:
        return len(self._graphs)

    def clear(self) -> None:
        """A graph holds bare addresses, so none may outlive the memory that it was made for."""
        self._graphs.clear()
        self._others.clear()

    def find(self, key: Hashable, stream: Any, issue: Callable[[], None]) -> Any | None:
        """A graph of what `issue` does on `stream`, or None if it is to be called as it is."""
        if (graph := self._graphs.get(key)) is not None:
            self._graphs.move_to_end(key)
            self.replays += 1
            return graph
        state = self._others.pop(key, None)
        if state is _Uncaptured.SEEN and (graph := _capture(stream, issue)) is not None:
            _remember(self._graphs, key, graph, _MOST_GRAPHS)
            self.captures += 1
            return graph
        self.fallbacks += state is not None
        _remember(self._others, key, _Uncaptured.REFUSED if state else _Uncaptured.SEEN, _MOST_SEEN)
        return None


def _remember(entries: OrderedDict[Hashable, Any], key: Hashable, entry: object, most: int) -> None:
    entries[key] = entry
    if len(entries) > most:
        entries.popitem(last=False)


def _capture(stream: Any, issue: Callable[[], None]) -> Any | None:
    with EXCLUSIVE:
        try:
            stream.begin_capture()
            try:
                issue()
            except BaseException:
                # The streams work again only once the capture has been ended.
                with suppress(*CUDA_ERRORS):
                    stream.end_capture()
                raise
            return stream.end_capture()
        except CUDA_ERRORS as error:
            _log.warning(
                "a CUDA graph could not be captured, so its steps run one by one: %s", error
            )
            return None
