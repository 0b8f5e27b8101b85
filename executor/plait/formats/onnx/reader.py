"""Translates ONNX graphs, node by node, into ours."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from plait.errors import ModelError
from plait.formats.emitter import Refusals
from plait.formats.onnx import long_tail
from plait.formats.onnx.blocks import close_blocks
from plait.formats.onnx.draft import Draft, upgrades_for
from plait.formats.onnx.order import node_name, sorted_nodes, sub_graphs
from plait.formats.onnx.tensors import Tensors, tensor_spec
from plait.graph.ir import Graph, Node, Value
from plait.graph.program import TensorSpec
from plait.ops import OPS

_NEWEST_OPSET = 29
"""The opset whose meanings `OPS` has. An op that changed after it is left to ONNX."""

_DEEPEST_CALL = 32


@dataclass(frozen=True)
class _Scope:
    """Where a node is read: a graph, a sub-graph, or one call of a function."""

    opsets: Mapping[str, int]
    values: ChainMap[str, Value | None] = field(default_factory=ChainMap)
    nodes: list[Node] = field(default_factory=list)
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    callers: tuple[str, ...] = ()

    def define(self, name: str, value: Value) -> Value:
        if name in self.values.maps[0]:
            raise ModelError(f"'{name}' is assigned twice")
        if name:
            self.values[name] = value
        return value

    def find(self, name: str, reader: str) -> Value | None:
        if name and name not in self.values:
            raise ModelError(f"{reader} reads '{name}', which nothing computes")
        return self.values.get(name)

    def results(self, names: Iterable[str]) -> list[Value]:
        values = [self.find(name, "an output") for name in names]
        if None in values:
            raise ModelError("an output has no value")
        return [value for value in values if value]


class Reader:
    def __init__(self, model: ModelProto, tensors: Tensors) -> None:
        self._model = model
        self._tensors = tensors
        self._types = long_tail.InferredTypes(model)
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self._refusals = Refusals()

    def main_graph(self) -> Graph:
        opsets = {"": 1} | _opsets(self._model.opset_import)
        if opsets[""] > (newest := onnx.defs.onnx_opset_version()):
            raise ModelError(f"it uses opset {opsets['']}, and the newest known is {newest}")
        graph = self._graph(self._model.graph, _Scope(opsets))
        self._refusals.raise_any()
        return graph

    def _graph(self, proto: GraphProto, outer: _Scope) -> Graph:
        scope = replace(outer, values=outer.values.new_child(), nodes=[])
        arrays = {tensor.name: self._tensors.dense(tensor) for tensor in proto.initializer}
        arrays |= {t.values.name: self._tensors.sparse(t) for t in proto.sparse_initializer}
        for name, array in arrays.items():
            scope.define(name, Value.of(array, name))
        inputs = [scope.define(v.name, Value(v.name)) for v in proto.input if v.name not in arrays]
        self._add_nodes(proto.node, scope)
        return Graph(inputs, scope.nodes, scope.results(value.name for value in proto.output))

    def _add_nodes(self, protos: Sequence[NodeProto], scope: _Scope) -> None:
        for proto in sorted_nodes(protos):
            name = node_name(proto)
            inputs = [scope.find(read, f"{proto.op_type} node '{name}'") for read in proto.input]
            try:
                results = self._translated(_with_arguments(proto, scope.arguments), inputs, scope)
                if any(proto.output[len(results) :]):
                    raise ValueError(f"it gives only {len(results)} outputs")
            except (ValueError, LookupError) as error:
                # Reading goes on, so that one message lists everything.
                op = ".".join(filter(None, (_domain(proto.domain), proto.op_type)))
                self._refusals.add(op, name, error)
                results = [Value("") for _ in proto.output]
            for output, value in zip(proto.output, results, strict=False):
                if output and not scope.callers:
                    value = _named(value, output, name, scope)
                scope.define(output, value)

    def _translated(
        self, proto: NodeProto, inputs: list[Value | None], scope: _Scope
    ) -> list[Value]:
        """The node's outputs: by a local function, our own op, ONNX's body, or borrowing."""
        domain, op = _domain(proto.domain), proto.op_type
        if function := self._functions.get((domain, op, proto.overload)):
            return self._inlined(function, proto, inputs, scope)
        version = scope.opsets.get(domain, 1)
        schema = long_tail.find_schema(domain, op, version)
        is_ours = op in OPS and onnx.defs.has(op, domain)
        if schema and not domain and schema.since_version > _NEWEST_OPSET:
            is_ours = False
        elif is_ours or upgrades_for(domain, op, version):
            try:
                return self._own(proto, inputs, scope)
            except _UnknownAttributeError as error:
                if schema is None or error.name not in schema.attributes:
                    raise
        if schema is None:
            raise ValueError("it is not supported")
        for attribute in proto.attribute:
            if attribute.name not in schema.attributes:
                raise _UnknownAttributeError(attribute.name)
        if function := long_tail.function_body(schema, version, proto, inputs, self._types):
            return self._inlined(function, proto, inputs, scope)
        outputs = [Value("") for _ in proto.output]
        attributes = long_tail.borrowed_attributes(proto, scope.opsets)
        scope.nodes.append(Node("Borrowed", inputs, outputs, attributes, _sources(proto, scope)))
        return list(outputs)

    def _own(self, proto: NodeProto, inputs: list[Value | None], scope: _Scope) -> list[Value]:
        domain, op = _domain(proto.domain), proto.op_type
        attributes = {
            a.name: self._graph(a.g, scope) if a.HasField("g") else self._tensors.attribute(a)
            for a in proto.attribute
            # A hint about memory reuse in the first opsets, with no bearing on results.
            if a.name != "consumed_inputs"
        }
        count = len(proto.output) if op == "Split" else _given(proto.output)
        version, given = scope.opsets.get(domain, 1), inputs[: _given(inputs)]
        draft = Draft(op, version, given, attributes, count, _sources(proto, scope))
        for upgrade in upgrades_for(domain, op, version):
            if (results := upgrade(draft)) is not None:
                break
        else:
            close_blocks(draft, lambda index: self._body_output(proto, draft, index))
            results = draft.emit_many(draft.output_count, draft.op, *draft.inputs)
            draft.emitted[-1].attributes = draft.attributes
        for node in draft.emitted:
            _check_signature(node)
        scope.nodes.extend(draft.emitted)
        return [results] if isinstance(results, Value) else list(results)

    def _body_output(self, proto: NodeProto, draft: Draft, index: int) -> TensorSpec:
        declared = sub_graphs(proto)[0].output[index].type
        if not declared.tensor_type.elem_type:
            declared = self._types.of(draft.attributes["body"].outputs[index]) or declared
        return tensor_spec("", declared)

    def _inlined(
        self, function: FunctionProto, call: NodeProto, inputs: list[Value | None], outer: _Scope
    ) -> list[Value]:
        if len(outer.callers) > _DEEPEST_CALL:
            raise ModelError(f"function '{function.name}' calls itself, or calls nest too deeply")
        if _given(inputs) > len(function.input):
            raise ValueError(f"it takes only {len(function.input)} inputs")
        given = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        scope = _Scope(
            {**outer.opsets, **_opsets(function.opset_import)},
            ChainMap(given),
            outer.nodes,
            {a.name: a for a in (*function.attribute_proto, *call.attribute)},
            (*outer.callers, node_name(call)),
        )
        self._add_nodes(function.node, scope)
        wanted = zip(function.output, call.output, strict=False)
        return [scope.results([inner])[0] if name else Value("") for inner, name in wanted]


class _UnknownAttributeError(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"its attribute '{name}' is not supported")
        self.name = name


def _check_signature(node: Node) -> None:
    if node.op not in OPS:
        raise ValueError("it is not supported")
    signature = _signature(node.op)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    for name in node.attributes:
        if name not in OPS[node.op].attributes and not takes_any:
            raise _UnknownAttributeError(name)
    try:
        bound = signature.bind(None, *node.inputs, **node.attributes)
    except TypeError as error:
        raise ValueError(str(error)) from error
    for name, value in list(bound.arguments.items())[1:]:
        parameter = signature.parameters[name]
        if value is None and parameter.default is parameter.empty and node.op != "Loop":
            raise ValueError(f"its input '{name}' is required")


@cache
def _signature(op: str) -> inspect.Signature:
    return inspect.signature(OPS[op].compute)


def _named(value: Value, name: str, source: str, scope: _Scope) -> Value:
    """A value under this name, which leaves any name that it has to its owner."""
    if not value.name:
        value.name = name
        return value
    alias = Value(name)
    scope.nodes.append(Node("Identity", [value], [alias], {}, (source,)))
    return alias


def _with_arguments(proto: NodeProto, arguments: Mapping[str, AttributeProto]) -> NodeProto:
    """The node, with references to the enclosing function's attributes filled in."""
    if not any(attribute.ref_attr_name for attribute in proto.attribute):
        return proto
    filled = NodeProto()
    filled.CopyFrom(proto)
    del filled.attribute[:]
    for attribute in proto.attribute:
        reference = attribute.ref_attr_name
        if (given := arguments.get(reference) if reference else attribute) is not None:
            filled.attribute.append(given)
            filled.attribute[-1].name = attribute.name
    return filled


def _sources(proto: NodeProto, scope: _Scope) -> tuple[str, ...]:
    return scope.callers[:1] or (node_name(proto),)


def _given(items: Sequence[object]) -> int:
    """How many there are, less those left out at the end."""
    return max((count for count, item in enumerate(items, 1) if item), default=0)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(opset.domain): opset.version for opset in imports}
