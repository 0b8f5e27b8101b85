"""Sums of products in Einstein's notation."""

from collections import Counter
from collections.abc import Sequence
from types import ModuleType

from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import Array, TensorType
from plait.ops.elementwise import formula
from plait.ops.shapes import Shapes, require_one_dtype


def _labels(equation: str, ranks: Sequence[int]) -> tuple[list[list[int]], list[int]]:
    """A number for each axis of each input and of the result. Those under "..." come first."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    letters = Counter(left.replace("...", "").replace(",", ""))
    misfit = ValueError(f"equation '{equation}' does not fit inputs of ranks {list(ranks)}")
    if len(terms) != len(ranks) or not all(map(str.isalpha, letters)):
        raise misfit
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    most = max(hidden)
    numbers = {letter: most + position for position, letter in enumerate(sorted(letters))}

    def spelled(term: str, count: int) -> list[int]:
        head, dots, tail = term.partition("...")
        if count < 0 or (count and not dots) or not set(head + tail) <= numbers.keys():
            raise misfit
        return [
            *(numbers[c] for c in head),
            *range(most - count, most),
            *(numbers[c] for c in tail),
        ]

    if not arrow:
        right = "..." + "".join(letter for letter in numbers if letters[letter] == 1)
    return list(map(spelled, terms, hidden)), spelled(right, most if "..." in right else 0)


def _einsum_type(shapes: Shapes, *inputs: Value, equation: str) -> TensorType:
    require_one_dtype(inputs)
    terms, result = _labels(equation, [value.rank for value in inputs])
    extents: dict[int, Dim] = {}
    for term, value in zip(terms, inputs, strict=True):
        for label, extent in zip(term, value.shape, strict=True):
            shapes.require_equal(extent, value.shape[term.index(label)], "a diagonal's extents")
            [extents[label]] = shapes.broadcast((extents.get(label, 1),), (extent,))
    return TensorType(inputs[0].dtype, tuple(extents[label] for label in result))


@formula("Einsum", _einsum_type)
def einsum(xp: ModuleType, first: Array, *others: Array, equation: str) -> Array:
    inputs = (first, *others)
    terms, result = _labels(equation, [x.ndim for x in inputs])
    interleaved = (item for pair in zip(inputs, terms, strict=True) for item in pair)
    return xp.einsum(*interleaved, result, optimize=bool(others))
