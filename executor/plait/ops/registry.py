"""Each operator is declared once: a type rule beside a portable computation."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from plait.graph.types import TensorType

type Compute = Callable[..., Any]
"""`(xp, *inputs, **attributes)` to one result or a tuple of them. It never writes to an input."""

type TypeRule = Callable[..., TensorType | Sequence[TensorType | None] | None]
"""`(shapes, *input values, **attributes)` to the results' types. It touches no data."""


@dataclass(frozen=True)
class Op:
    """An operator, with the meaning that the newest ONNX opset gives it.

    The keyword-only parameters of `compute` are its attributes, and hold their defaults. An op
    with no type rule, or whose rule raises `UndecidedError`, has results of unknown type.
    `symbolic` computes the op on small object arrays of dims, to fold shape arithmetic.
    `random` ops are never folded or merged.
    """

    name: str
    compute: Compute
    infer: TypeRule | None
    symbolic: Compute | None
    random: bool

    @cached_property
    def attributes(self) -> Mapping[str, inspect.Parameter]:
        parameters = inspect.signature(self.compute).parameters
        return {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}

    def with_defaults(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        defaults = {n: p.default for n, p in self.attributes.items() if p.default is not p.empty}
        return defaults | dict(attributes)


OPS: dict[str, Op] = {}


def op[F: Compute](
    name: str, infer: TypeRule | None, *, symbolic: Compute | bool = False, random: bool = False
) -> Callable[[F], F]:
    """Register a computation. `symbolic=True` says that it works on arrays of dims as it is."""

    def register(compute: F) -> F:
        assert name not in OPS, f"{name} is declared twice"
        on_dims = compute if symbolic is True else symbolic or None
        OPS[name] = Op(name, compute, infer, on_dims, random)
        return compute

    return register
