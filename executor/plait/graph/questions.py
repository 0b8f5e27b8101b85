"""Conditions that the feeds settle before a run starts, and that a build may therefore rely on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from plait.graph.dim_code import DimCode, compile_dim_code
from plait.graph.dims import Dim, Symbol, symbols_of
from plait.graph.types import Data


class Source(NamedTuple):
    """Where a symbol is read: an extent of a feed or, with no `axis`, its only element."""

    feed: int
    axis: int | None


@dataclass(frozen=True)
class Question:
    """Whether none of `conditions` is 0."""

    conditions: tuple[Dim, ...]
    sources: Mapping[Symbol, Source]

    @property
    def feeds_read(self) -> set[int]:
        """The positions of the feeds whose elements matter, and not only their shapes."""
        sources = (self.sources[symbol] for symbol in symbols_of(self.conditions))
        return {source.feed for source in sources if source.axis is None}

    def __reduce__(self) -> tuple[Any, ...]:
        return Question, (self.conditions, self.sources)

    def answer(self, feeds: Sequence[Data]) -> bool:
        function, sources = self._code
        numbers = [
            int(feeds[feed].item()) if axis is None else feeds[feed].shape[axis]
            for feed, axis in sources
        ]
        return all(function(*numbers))

    @cached_property
    def _code(self) -> tuple[Callable[..., tuple[int, ...]], list[Source]]:
        code = DimCode()
        function = compile_dim_code(code.returning(code.dims(self.conditions)))
        return function, [self.sources[symbol] for symbol in code.symbols]
