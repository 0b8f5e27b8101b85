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
        if tensor := _if_reshaped(spec, config.inputs.get(spec.name)):
            inputs[index], outer = _outer_spec("input", spec, tensor), graph.inputs[index]
            before.append(_reshape(spec.name, outer, tensor.shape or [], tensor.reshape or []))
            [inner[outer]] = before[-1].outputs
    results = [inner.get(value, value) for value in results]
    for index, spec in enumerate(program.outputs):
        if tensor := _if_reshaped(spec, config.outputs.get(spec.name)):
            outputs[index] = _outer_spec("output", spec, tensor)
            shapes = tensor.reshape or [], tensor.shape or []
            after.append(_reshape(spec.name, results[index], *shapes))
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


def _if_reshaped(spec: TensorSpec, tensor: Tensor | None) -> Tensor | None:
    """Triton has no scalars, so it takes `dims: [1]` for one, even without a `reshape`."""
    if tensor is None or tensor.reshape is not None:
        return tensor
    return tensor if spec.shape == () and set(tensor.shape or ()) == {1} else None


def _outer_spec(role: str, spec: TensorSpec, tensor: Tensor) -> TensorSpec:
    outer, inner = tensor.shape or [], tensor.reshape or []
    narrow(role, spec, Tensor(shape=inner))
    if np.prod(outer) != np.prod(inner) or outer.count(-1) != inner.count(-1):
        raise ModelError(f"{role} {spec.name!r} cannot be reshaped between {outer} and {inner}")
    return replace(spec, shape=tuple(None if dim == -1 else dim for dim in outer))


def _reshape(name: str, value: Value, old: list[int], new: list[int]) -> Node:
    """A first axis that is dynamic in both is kept as it is, and one other may be inferred."""
    dims = [0, *new[1:]] if old[:1] == new[:1] == [-1] else new
    if dims.count(-1) > 1:
        raise ModelError(f"reshape is not supported for {name!r}, which has several dynamic dims")
    target = np.array(dims, np.int64)
    return Node("Reshape", [value, Value.of(target)], [Value("")], sources=(f"reshape {name}",))
