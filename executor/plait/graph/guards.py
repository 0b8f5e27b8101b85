"""Conditions on dims that a graph needs, and that only a run can check."""

from collections.abc import Callable
from dataclasses import dataclass

from plait.graph.dims import Dim, Symbol, evaluate, symbols_of
from plait.graph.types import Shape, shape_text


@dataclass(frozen=True)
class Guard:
    """Fails where `holds` is 0. `message` has a `{}` for each of `details`."""

    holds: Dim
    node: str
    message: str
    details: tuple[Dim | Shape, ...]
    is_wager: bool = False
    """Whether a failure is the build's and not the feeds', which then need the general build."""

    @property
    def symbols(self) -> frozenset[Symbol]:
        shapes = (detail if isinstance(detail, tuple) else (detail,) for detail in self.details)
        return symbols_of([self.holds]).union(*map(symbols_of, shapes))

    def explain(self, value_of: Callable[[Symbol], int] | None = None) -> str:
        """Why the guard failed, in numbers if the symbols' values are given."""

        def show(dim: Dim) -> Dim:
            return evaluate(dim, value_of) if value_of else dim

        details = (
            shape_text([show(dim) for dim in detail]) if isinstance(detail, tuple) else show(detail)
            for detail in self.details
        )
        return f"{self.node}: {self.message.format(*details)}"
