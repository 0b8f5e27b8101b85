"""Spells an operator of another domain with general ones, which passes and kernels then serve."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from plait.formats.emitter import constant, refuse
from plait.formats.onnx.draft import Draft, upgrade
from plait.formats.onnx.long_tail import find_schema
from plait.graph.ir import Graph, Value
from plait.graph.types import FLOAT32

type Translation = Callable[..., Value | Sequence[Value]]
"""`(node, *inputs, **attributes)` to the values that replace the node's outputs."""


def translation[T: Translation](domain: str, *ops: str) -> Callable[[T], T]:
    """Register a translation. An input or attribute that its signature lacks is refused."""

    def register(function: T) -> T:
        signature = inspect.signature(function)

        @upgrade(*ops, domain=domain)
        def translate(node: Draft) -> Value | Sequence[Value]:
            if schema := find_schema(domain, node.op, node.version):
                refuse(**{name: name not in schema.attributes for name in node.attributes})
            try:
                bound = signature.bind(node, *node.inputs, **node.attributes)
            except TypeError as error:
                raise ValueError(f"this form is not supported ({error})") from error
            for name, given in bound.arguments.items():
                if given is None and signature.parameters[name].default is inspect.Parameter.empty:
                    raise ValueError(f"its input '{name}' is required")
            return function(node, *node.inputs, **node.attributes)

        return function

    return register


def number_like(node: Draft, number: Any, x: Value) -> Value:
    return node.emit("CastLike", constant(number, FLOAT32), x)


def by_rank(
    node: Draft,
    rank: int,
    inputs: Sequence[Value],
    then: Callable[..., Value],
    otherwise: Callable[..., Value],
) -> Value:
    """`then(node, *inputs)` if the first input has this rank. A build keeps only one branch."""

    def block(spell: Callable[..., Value]) -> Graph:
        inner, arguments = replace(node, emitted=[]), [Value("") for _ in inputs]
        return Graph(arguments, inner.emitted, [spell(inner, *arguments)])

    matches = node.emit("Equal", node.emit("Size", node.emit("Shape", inputs[0])), constant(rank))
    return node.emit("If", matches, *inputs, then_branch=block(then), else_branch=block(otherwise))
