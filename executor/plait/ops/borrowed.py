"""The last resort for a rare op: ONNX's reference implementation, which is slow but exact."""

from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from plait.graph.ir import Value
from plait.graph.types import STRING, Data, TensorType
from plait.ops.registry import op
from plait.ops.shapes import Shapes

type Opsets = tuple[tuple[str, int], ...]


@lru_cache(maxsize=256)
def reference_for(node: bytes, opsets: Opsets) -> Any:
    """An evaluator for a serialised node, whose inputs are named x0, x1 and so on."""
    import onnx
    from onnx.reference import ReferenceEvaluator

    proto = onnx.NodeProto.FromString(node)
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in names if name]
        for names in (proto.input, proto.output)
    )
    graph = onnx.helper.make_graph([proto], proto.op_type, inputs, outputs)
    return ReferenceEvaluator(graph, opsets=dict(opsets))


def _borrowed_type(
    shapes: Shapes, *inputs: Value | None, op_type: str, node: bytes, opsets: Opsets
) -> list[TensorType | None] | None:
    import onnx
    from onnx import helper

    proto = onnx.NodeProto.FromString(node)
    given = {
        f"x{position}": helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(value.dtype),
            [dim if isinstance(dim, int) else None for dim in value.shape],
        )
        for position, value in enumerate(inputs)
        if value
    }
    schema = onnx.defs.get_schema(op_type, dict(opsets).get(proto.domain, 1), proto.domain)
    imports = [helper.make_opsetid(*opset) for opset in opsets]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, proto, given, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return None

    def loose(name: str) -> TensorType | None:
        tensor = found.get(name, onnx.TypeProto()).tensor_type
        if not tensor.elem_type or not tensor.HasField("shape"):
            return None
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        return TensorType(dtype, tuple(shapes.fresh() for _ in tensor.shape.dim))

    return [loose(name) for name in proto.output]


# Nothing is known of the op, so it must be neither folded nor merged.
@op("Borrowed", _borrowed_type, random=True)
def borrowed(
    xp: ModuleType, *inputs: Data, op_type: str, node: bytes, opsets: Opsets
) -> tuple[Data, ...]:
    feeds = {f"x{position}": x for position, x in enumerate(inputs)}
    return tuple(map(_with_text_as_objects, reference_for(node, opsets).run(None, feeds)))


def _with_text_as_objects(result: Data) -> Data:
    is_text = isinstance(result, np.ndarray) and result.dtype.kind == "U"
    return result.astype(STRING) if is_text else result
