"""What type rules work with: guards, broadcasting, and symbols for what only a run can tell."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from plait.graph import dims
from plait.graph.dims import Dim, UndecidedError
from plait.graph.ir import Graph, Value
from plait.graph.types import Shape, TensorType, dtype_name


class Shapes(ABC):
    """The first argument of every type rule.

    Native kernels trust the rules: whatever an op needs of its inputs' shapes must be required
    here. For a fault that is plain without a run, a rule raises `ValueError`.
    """

    @abstractmethod
    def require(self, holds: Dim, message: str, *details: Dim | Shape) -> None:
        """Refuse any run in which `holds` is 0. `message` has a `{}` for each detail."""

    @abstractmethod
    def fresh(self) -> Dim:
        """An extent known once the op has run. It must stand alone as a dim of a result."""

    @abstractmethod
    def elements(self, value: Value) -> list[Dim]:
        """The elements of a small integer tensor, read at run time if need be."""

    @abstractmethod
    def block_types(
        self, block: Graph, inputs: Sequence[TensorType | None]
    ) -> list[TensorType | None]:
        """The types that a sub-block gives, with fresh extents for those that arise inside it."""

    def hope(self, holds: Dim) -> bool:
        """Whether the rule may rely on something that is usually so.

        Feeds for which it is not get another build, in which the answer is no.
        """
        return False

    def wager(self, holds: Dim) -> bool:
        """Like `hope`, even if only a run can tell. One that finds otherwise starts again."""
        return self.hope(holds)

    def require_equal(self, a: Dim, b: Dim, what: str) -> Dim:
        """The simpler of two extents that must agree."""
        self.require(dims.equal(a, b), f"{what} must agree, but are {{}} and {{}}", a, b)
        return b if isinstance(b, int) else a

    def broadcast(self, *shapes: Shape) -> Shape:
        result: Shape = ()
        for shape in shapes:
            merged = []
            for a, b in zip_longest(reversed(result), reversed(shape), fillvalue=1):
                if a == b or 1 in (a, b):
                    merged.append(b if a == 1 else a)
                    continue
                fits = dims.maximum(dims.equal(a, b), dims.equal(a, 1), dims.equal(b, 1))
                self.require(fits, "shapes {} and {} do not broadcast", result, shape)
                merged.append(dims.broadcast(a, b))
            result = tuple(reversed(merged))
        return result

    def require_broadcast_to(self, shape: Shape, target: Shape) -> None:
        """`shape` may stretch to `target`, but not the other way."""
        message = "shape {} does not broadcast to {}"
        self.require(int(len(shape) <= len(target)), message, shape, target)
        for a, b in zip(reversed(shape), reversed(target), strict=False):
            self.require(dims.maximum(dims.equal(a, b), dims.equal(a, 1)), message, shape, target)

    def extents(self, value: Value) -> Shape:
        """The elements of a tensor that holds a shape."""
        shape = tuple(self.elements(value))
        for dim in shape:
            self.require(dims.at_most(0, dim), "shape {} has a negative extent", shape)
        return tuple(d if self.hope(dims.at_most(0, d)) else dims.maximum(d, 0) for d in shape)


def same_type(shapes: Shapes, x: Value, *_: Value | None, **__: object) -> TensorType:
    """The type rule of an op whose result is like its first input."""
    return x.tensor


def require_one_dtype(values: Iterable[Value | None]) -> None:
    names = {dtype_name(value.dtype) for value in values if value is not None}
    if len(names) > 1:
        raise ValueError(f"the inputs must have one dtype, but have {' and '.join(sorted(names))}")


def constant_ints(value: Value) -> list[int]:
    """The elements of an input, such as axes, without which the result's type is unknown."""
    if value.constant is None:
        raise UndecidedError(value)
    return [int(element) for element in value.constant.ravel()]


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normal_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    normal = tuple(normal_axis(int(axis), rank) for axis in axes)
    if len(set(normal)) < len(normal):
        raise ValueError(f"axes {list(normal)} repeat")
    return normal


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    axis = normal_axis(axis, len(shape))
    return (*shape[:axis], dim, *shape[axis + 1 :])
