"""The ops that fusion makes. Their portable forms are the oracles for the native kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from plait.graph.types import Array, DType
from plait.ops.registry import OPS, op


@dataclass(frozen=True)
class Term:
    """One elementwise op. An argument numbers a formula's input or, past those, an earlier term."""

    op: str
    arguments: tuple[int | None, ...]
    dtype: DType
    attributes: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Formula:
    """Elementwise ops whose result is the last term, or with no terms, the only input.

    Constants are inputs like any other, so formulas that differ in their values share a kernel.
    """

    inputs: int = 1
    terms: tuple[Term, ...] = ()

    def apply[T](self, inputs: Sequence[T], compute: Callable[[Term, list[T | None]], T]) -> T:
        values = list(inputs)
        for term in self.terms:
            values.append(compute(term, [None if i is None else values[i] for i in term.arguments]))
        return values[-1]

    def with_first(self, index: int) -> Formula:
        """The same formula, with input `index` moved in front of the others."""
        numbers = [*range(1, index + 1), 0, *range(index + 1, self.inputs + len(self.terms))]
        return Formula(self.inputs, self._renumbered(numbers))

    def then(self, outer: Formula) -> Formula:
        """`outer`, whose first input is this formula's result and whose others follow ours."""
        inputs = self.inputs + outer.inputs - 1
        own = [*range(self.inputs), *range(inputs, inputs + len(self.terms))]
        first_later = inputs + len(self.terms)
        later = [own[-1], *range(self.inputs, inputs)]
        later += range(first_later, first_later + len(outer.terms))
        return Formula(inputs, self._renumbered(own) + outer._renumbered(later))

    def _renumbered(self, numbers: Sequence[int]) -> tuple[Term, ...]:
        return tuple(
            replace(
                term, arguments=tuple(None if i is None else numbers[i] for i in term.arguments)
            )
            for term in self.terms
        )

    def __str__(self) -> str:
        calls = (
            f"{term.op}({', '.join('_' if i is None else f'${i}' for i in term.arguments)})"
            for term in self.terms
        )
        return f"{{{'; '.join(calls)}}}"


@op("Elementwise", None)
def elementwise(xp: ModuleType, *inputs: Array, formula: Formula) -> Array:
    def compute(term: Term, arguments: list[Array | None]) -> Array:
        return xp.asarray(OPS[term.op].compute(xp, *arguments, **dict(term.attributes)))

    return formula.apply(inputs, compute)


@op("Dense", None)
def dense(xp: ModuleType, x: Array, weights: Array, *operands: Array, formula: Formula) -> Array:
    """A product with a constant matrix, then a formula whose first input is that product."""
    product = OPS["MatMul" if x.dtype.kind == "f" else "MatMulInteger"].compute(xp, x, weights)
    return elementwise(xp, product, *operands, formula=formula)


@op("Convolution", None)
def convolution(
    xp: ModuleType,
    x: Array,
    filters: Array,
    *operands: Array,
    formula: Formula,
    kind: str,
    geometry: Mapping[str, Any],
) -> Array:
    """A Conv, ConvInteger or ConvTranspose with constant filters, then a formula as in `Dense`."""
    sums = OPS[kind].compute(xp, x, filters, **geometry)
    return elementwise(xp, sums, *operands, formula=formula)


@op("ScoredAttention", None)
def scored_attention(
    xp: ModuleType, queries: Array, keys: Array, values: Array, *operands: Array, formula: Formula
) -> Array:
    """Attention with transposed keys. The formula scales, biases and masks the scores."""
    scores = elementwise(xp, queries @ keys, *operands, formula=formula)
    return OPS["Softmax"].compute(xp, scores, axis=-1) @ values
