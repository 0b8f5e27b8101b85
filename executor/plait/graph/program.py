"""A loaded model: its graph, and the signature that it declares."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from plait.errors import InputError
from plait.graph.ir import Graph, Value
from plait.graph.text import graph_text
from plait.graph.types import DType, dtype_name, shape_text


@dataclass(frozen=True)
class TensorSpec:
    """A declared input or output. None stands for whatever the model leaves open.

    A dim that is text is dynamic and has that name. `labels` names the entries of the last axis.
    """

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    kind: Literal["tensor", "sequence", "optional"] = "tensor"
    labels: tuple[str, ...] = ()

    def require_dtype(self, dtype: DType) -> None:
        if self.dtype is not None and dtype != self.dtype:
            expected, given = dtype_name(self.dtype), dtype_name(dtype)
            raise InputError(f"input '{self.name}' must have dtype {expected}, not {given}")

    def __str__(self) -> str:
        dtype = "any" if self.dtype is None else dtype_name(self.dtype)
        text = dtype + ("[...]" if self.shape is None else shape_text(self.shape))
        return text if self.kind == "tensor" else f"{self.kind} of {text}"


@dataclass(frozen=True, eq=False)
class Program:
    """Immutable, so any number of interpreters may share one.

    `inputs` and `outputs` match the graph's by position. `digest` identifies the content,
    weights included.
    """

    graph: Graph
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    format: str
    digest: str

    @cached_property
    def values(self) -> dict[str, Value]:
        """Everything that can be fed or fetched, by name."""
        inner = (v for node in self.graph.walk() for v in node.operands if v.constant is not None)
        named = {value.name: value for value in (*inner, *self.graph.values()) if value.name}
        declared = zip(self.outputs, self.graph.outputs, strict=True)
        return named | {spec.name: value for spec, value in declared}

    def partial(self, start: int, stop: int) -> Program:
        """The program made of nodes `start` to `stop` of this one."""
        graph = self.graph.partial(start, stop)
        declared = {spec.name: spec for spec in (*self.outputs, *self.inputs)}

        def specs(values: list[Value]) -> tuple[TensorSpec, ...]:
            return tuple(declared.get(v.name) or TensorSpec(v.name, None, None) for v in values)

        digest = f"{self.digest}[{start}:{stop}]"
        return Program(graph, specs(graph.inputs), specs(graph.outputs), self.format, digest)

    def __str__(self) -> str:
        return graph_text(self.graph)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{spec.name}: {spec}" for spec in self.inputs)
        outputs = ", ".join(f"{spec.name}: {spec}" for spec in self.outputs)
        return f"<Program ({inputs}) -> ({outputs})>"
