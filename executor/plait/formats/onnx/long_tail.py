"""What ONNX itself offers for an op that has no definition here: a body, or an implementation."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto, ValueInfoProto
from onnx.defs import OpSchema

from plait.formats.onnx.order import sub_graphs
from plait.graph.ir import Value
from plait.ops.borrowed import reference_for


class InferredTypes:
    """The types that ONNX finds for a model's values. They are costly and seldom needed."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model

    def of(self, value: Value) -> TypeProto | None:
        if value.constant is None:
            return self._by_name.get(value.name)
        element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        return onnx.helper.make_tensor_type_proto(element, value.constant.shape)

    @cached_property
    def _by_name(self) -> dict[str, TypeProto]:
        try:
            model = onnx.shape_inference.infer_shapes(self._model)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            model = self._model
        infos = [info for info in _value_infos(model.graph) if info.type.WhichOneof("value")]
        # Sibling blocks may give one name two meanings.
        spellings = {(info.name, info.type.SerializeToString()) for info in infos}
        meanings = Counter(name for name, _ in spellings)
        return {info.name: info.type for info in infos if meanings[info.name] == 1}


def _value_infos(graph: GraphProto) -> Iterator[ValueInfoProto]:
    yield from (*graph.input, *graph.value_info, *graph.output)
    for node in graph.node:
        for block in sub_graphs(node):
            yield from _value_infos(block)


def find_schema(domain: str, op: str, version: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(op, version, domain)
    except onnx.defs.SchemaError:
        return None


def function_body(
    schema: OpSchema,
    version: int,
    node: NodeProto,
    inputs: Sequence[Value | None],
    types: InferredTypes,
) -> FunctionProto | None:
    """The op in terms of simpler ones, where ONNX spells it out."""

    def newest(versions: Sequence[int]) -> int:
        return max((v for v in versions if v <= version), default=min(versions))

    if versions := schema.function_opset_versions:  # type: ignore[attr-defined]
        body = schema.get_function_with_opset_version(newest(versions))  # type: ignore[attr-defined]
    elif versions := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        known = [types.of(value) if value else TypeProto() for value in inputs]
        serialised = [type_.SerializeToString() for type_ in known if type_ is not None]
        if len(serialised) < len(known):
            return None
        try:
            body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                newest(versions), node.SerializeToString(), serialised
            )
        except (ValueError, RuntimeError, onnx.shape_inference.InferenceError):
            return None
    else:
        return None
    function = FunctionProto.FromString(body)
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function if function.node else None


def borrowed_attributes(node: NodeProto, opsets: Mapping[str, int]) -> dict[str, object]:
    """The attributes of the `Borrowed` node that stands for this one."""
    if sub_graphs(node):
        raise ValueError("it is not supported")
    if node.op_type == "ImageDecoder" and find_spec("PIL") is None:
        raise ValueError("it needs Pillow, which is not installed")
    inputs = [name and f"x{position}" for position, name in enumerate(node.input)]
    outputs = [f"y{position}" for position in range(len(node.output))]
    domain = "" if node.domain == "ai.onnx" else node.domain
    alone = NodeProto(
        op_type=node.op_type, domain=domain, input=inputs, output=outputs, attribute=node.attribute
    )
    serialised, versions = alone.SerializeToString(), tuple(sorted(opsets.items()))
    try:
        reference_for(serialised, versions)
    except (RuntimeError, TypeError, ImportError) as error:
        raise ValueError("it is not supported") from error
    return {"op_type": node.op_type, "node": serialised, "opsets": versions}
