"""Turns dims into straight-line Python, so that evaluating them walks no expression."""

from collections.abc import Callable, Sequence
from typing import Any

from plait.graph.dims import FUNCTIONS, Atom, Call, Dim, Expr, Symbol


class DimCode:
    """A function of the values of `symbols`, under construction. Each dim is computed once."""

    def __init__(self) -> None:
        self.symbols: list[Symbol] = []
        self._names: dict[Atom | Expr, str] = {}
        self._lines: list[str] = []

    def _let(self, expression: str) -> str:
        name = f"t{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        return name

    def dim(self, dim: Dim) -> str:
        if not isinstance(dim, Expr):
            return str(dim)
        if dim not in self._names:
            self._names[dim] = self._let(dim.spell(self._atom))
        return self._names[dim]

    def dims(self, dims: Sequence[Dim]) -> str:
        return self.tuple_of([self.dim(dim) for dim in dims])

    @staticmethod
    def tuple_of(expressions: Sequence[str]) -> str:
        return f"({''.join(f'{expression}, ' for expression in expressions)})"

    def returning(self, result: str) -> str:
        """The finished source, for `compile_dim_code`."""
        header = f"def bind({', '.join(self._names[symbol] for symbol in self.symbols)}):"
        return "\n    ".join([header, *self._lines, f"return {result}"])

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Call) and atom not in self._names:
            self._names[atom] = self._let(atom.function + self.dims(atom.arguments))
        if isinstance(atom, Symbol) and atom not in self._names:
            self._names[atom] = f"s{len(self.symbols)}"
            self.symbols.append(atom)
        return self._names[atom]


def compile_dim_code(source: str) -> Callable[..., Any]:
    # The source holds only numbers and names of our own making, nothing from a model.
    namespace = dict(FUNCTIONS)
    exec(source, namespace)
    return namespace["bind"]
