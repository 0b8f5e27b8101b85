"""What a build may take for granted about its feeds: which way they branch, and usual shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from plait.graph import dims
from plait.graph.dims import Dim, Expr, Symbol, UndecidedError
from plait.graph.ir import Node, Value
from plait.graph.questions import Question, Source
from plait.graph.types import INT64, Array
from plait.ops import OPS

_MOST_FORKS = 6
"""Each doubles the builds that a model may need. Further branches are taken at run time."""
_DEEPEST_CONDITION = 8


class Route(NamedTuple):
    """Which of an entry's builds is meant.

    `answers` are to the conditions of its branches, in the order in which they are met. A
    `hopeful` build takes shapes to be the usual ones, such as a slice that lies within its axis.
    """

    answers: tuple[bool, ...] = ()
    hopeful: bool = True

    def then(self, answer: bool) -> Route:
        return Route((*self.answers, answer), self.hopeful)


class ForkError(Exception):
    """The build cannot go on until the feeds have answered this question."""

    def __init__(self, question: Question) -> None:
        self.question = question


class Foresight:
    """Follows one route while a graph is specialised. With no route it presumes nothing."""

    def __init__(self, route: Route | None = None) -> None:
        self._route = route
        self._sources: dict[Symbol, Source] = {}
        self._scalars: dict[Value, Array] = {}
        self._answered: dict[Dim, bool] = {}
        self._hopes: dict[Dim, None] = {}

    @property
    def hopes(self) -> Question:
        """What must hold of the feeds for the graph to be right."""
        return Question(tuple(self._hopes), self._sources)

    @property
    def is_hopeful(self) -> bool:
        return self._route is not None and self._route.hopeful

    @property
    def feeds_read(self) -> set[int]:
        return Question(tuple(self._answered), self._sources).feeds_read

    def note_feeds(self, feeds: Sequence[Value]) -> None:
        for position, value in enumerate(feeds):
            if value.type is None:
                continue
            for axis, dim in enumerate(value.shape):
                for symbol in dims.symbols_of([dim]):
                    self._sources.setdefault(symbol, Source(position, axis))
            if value.dtype.kind in "ib" and value.size == 1:
                symbol = Symbol(f"#feed {position}", signed=True)
                self._sources[symbol] = Source(position, None)
                self._scalars[value] = np.full(value.shape, symbol.dim, object)

    def hope(self, holds: Dim) -> bool:
        """Whether the build may rely on `holds`."""
        if not isinstance(holds, Expr):
            return bool(holds)
        if not (self.is_hopeful and self._is_settled(holds)):
            return False
        self._hopes[holds] = None
        return True

    def branch(self, condition: Value, makers: Mapping[Value, Node]) -> bool | None:
        """Which way a branch goes, or None if only a run can tell."""
        if condition.constant is not None:
            return bool(condition.constant.item())
        if self._route is None or condition.type is None or condition.size != 1:
            return None
        try:
            holds = np.ravel(self._elements(condition, makers, _DEEPEST_CONDITION)).item()
        except (UndecidedError, TypeError, IndexError):
            return None
        if not isinstance(holds, Expr):
            return bool(holds)
        if holds not in self._answered:
            if not self._is_settled(holds) or len(self._answered) == _MOST_FORKS:
                return None
            if len(self._answered) == len(self._route.answers):
                raise ForkError(Question((holds,), self._sources))
            self._answered[holds] = self._route.answers[len(self._answered)]
        return self._answered[holds]

    def _is_settled(self, holds: Dim) -> bool:
        return dims.symbols_of([holds]) <= self._sources.keys()

    def _elements(self, value: Value, makers: Mapping[Value, Node], depth: int) -> Array:
        """Like shape arithmetic, with fed scalars as symbols that no plan has to depend on."""
        if value.type is None or value.dtype.kind not in "ib":
            raise UndecidedError(value)
        for known in (self._scalars.get(value), value.constant, value.symbolic):
            if known is not None:
                return known
        node = makers.get(value)
        if node is None or not depth or node.op not in _EXACT_OPS:
            raise UndecidedError(value)
        if node.op == "Cast" and value.dtype.kind != "b" and value.dtype != INT64:
            raise UndecidedError(value)
        compute = OPS[node.op].symbolic
        assert compute is not None
        inputs = (v and self._elements(v, makers, depth - 1) for v in node.inputs)
        return np.asarray(compute(np, *inputs, **node.attributes), object)


_EXACT_OPS = frozenset(
    [
        *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Not", "And", "Or", "Xor"),
        *("Cast", "Gather", "Reshape", "Squeeze", "Unsqueeze"),
    ]
)
"""Ops that cannot overflow, so that they give on dims just what they give on elements."""
