"""Triton's `reshape`: clients see a tensor in one shape, and the model in another."""

from dataclasses import replace

import numpy as np

from plait import ModelError, Program, TensorSpec
from plait.graph.ir import Graph, Node, Value
from plait_server.config.schema import ModelConfig, Tensor
from plait_server.config.signature import narrow


def with_reshapes(program: Program, config: ModelConfig) -> Program:
    """The reshapes join the graph, where they move no data and cost a request nothing."""
    graph, before, after = program.graph, list[Node](), list[Node]()
    inputs, outputs, results = list(program.inputs), list(program.outputs), list(graph.outputs)
    inner: dict[Value | None, Value] = {}
    for index, spec in enumerate(program.inputs):
        if (tensor := config.inputs.get(spec.name)) and tensor.reshape is not None:
            inputs[index], outer = _outer_spec("input", spec, tensor), graph.inputs[index]
            before.append(_reshape(spec.name, outer, tensor.reshape))
            [inner[outer]] = before[-1].outputs
    results = [inner.get(value, value) for value in results]
    for index, spec in enumerate(program.outputs):
        if (tensor := config.outputs.get(spec.name)) and tensor.reshape is not None:
            outputs[index] = _outer_spec("output", spec, tensor)
            after.append(_reshape(spec.name, results[index], tensor.shape or []))
            [results[index]] = after[-1].outputs
    if not before and not after:
        return program
    nodes = [replace(node, inputs=[inner.get(v, v) for v in node.inputs]) for node in graph.nodes]
    return Program(
        Graph(graph.inputs, [*before, *nodes, *after], results, graph.guards),
        tuple(inputs),
        tuple(outputs),
        program.format,
        f"{program.digest} reshaped {config.inputs} {config.outputs}",
    )


def _outer_spec(role: str, spec: TensorSpec, tensor: Tensor) -> TensorSpec:
    outer, inner = tensor.shape or [], tensor.reshape or []
    narrow(role, spec, Tensor(shape=inner))
    if np.prod(outer) != np.prod(inner) or (outer[:1] == [-1]) != (inner[:1] == [-1]):
        raise ModelError(f"{role} {spec.name!r} cannot be reshaped between {outer} and {inner}")
    return replace(spec, shape=tuple(None if dim == -1 else dim for dim in outer))


def _reshape(name: str, value: Value, shape: list[int]) -> Node:
    """A dynamic first axis is kept as it is, and one other may be inferred."""
    if shape[1:].count(-1) > 1:
        raise ModelError(f"reshape is not supported for {name!r}, which has several dynamic dims")
    target = np.array([0, *shape[1:]] if shape[:1] == [-1] else shape, np.int64)
    return Node("Reshape", [value, Value.of(target)], [Value("")], sources=(f"reshape {name}",))
