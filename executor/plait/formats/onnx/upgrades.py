"""Older forms of the general operators."""

import numpy as np
import onnx

from plait.formats.emitter import constant
from plait.formats.onnx.draft import Draft, upgrade
from plait.formats.onnx.tensors import element_dtype
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64

_AXES_INPUT_SINCE_18 = (
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"),
    *("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd"),
)


@upgrade("Constant")
def _constant(node: Draft) -> Value:
    if len(node.attributes) != 1:
        raise ValueError(f"it must have one value, but has {len(node.attributes)}")
    [(name, value)] = node.attributes.items()
    if isinstance(value, np.ndarray):
        return Value.of(value)
    dtypes = {"value_int": INT64, "value_float": FLOAT32, "value_string": np.dtype(object)}
    if name.removesuffix("s") not in dtypes:
        raise ValueError(f"attribute '{name}' does not hold a value")
    return constant(value, dtypes[name.removesuffix("s")])


@upgrade("Squeeze", "Unsqueeze", "ReduceSum", before=13)
@upgrade(*_AXES_INPUT_SINCE_18, before=18)
def _axes(node: Draft) -> None:
    if node.attributes.get("axes") == ():
        del node.attributes["axes"]
    node.move_to_input("axes", 1)


@upgrade("Split")
def _split(node: Draft) -> None:
    node.move_to_input("split", 1)
    if node.attributes.setdefault("num_outputs", node.output_count) != node.output_count:
        raise ValueError(f"num_outputs does not match its {node.output_count} outputs")


@upgrade("Slice", before=10)
def _slice(node: Draft) -> None:
    for position, name in enumerate(("starts", "ends", "axes"), 1):
        node.move_to_input(name, position)


@upgrade("Reshape", before=5)
def _reshape(node: Draft) -> None:
    node.move_to_input("shape", 1)


@upgrade("TopK", before=10)
def _top_k(node: Draft) -> None:
    node.set_input(1, constant([node.attributes.pop("k")]))


def _move_like_first_input(node: Draft, name: str, position: int) -> None:
    if name in node.attributes:
        value = constant(node.attributes.pop(name), FLOAT32)
        node.set_input(position, node.emit("CastLike", value, node.input(0)))


@upgrade("Clip", before=11)
def _clip(node: Draft) -> None:
    _move_like_first_input(node, "min", 1)
    _move_like_first_input(node, "max", 2)


@upgrade("Pad", before=11)
def _pad(node: Draft) -> None:
    node.move_to_input("pads", 1)
    _move_like_first_input(node, "value", 2)


@upgrade("Dropout", before=12)
def _dropout(node: Draft) -> None:
    # These opsets leave the mode to the runtime, and ours is inference.
    node.attributes.pop("is_test", None)
    node.attributes.pop("ratio", None)


@upgrade("Dropout")
def _inactive_dropout(node: Draft) -> list[Value] | None:
    x, training = node.inputs[0], node.input(2)
    if x is None or (training and (training.constant is None or training.constant.any())):
        return None
    if node.output_count == 1:
        return [x]
    mask = node.emit("Expand", constant(True, bool), node.emit("Shape", x))
    return [x, mask if node.version >= 10 else node.emit("CastLike", mask, x)]


@upgrade("Scatter")
def _scatter(node: Draft) -> None:
    node.op = "ScatterElements"


@upgrade("Cast", "BitCast")
def _cast(node: Draft) -> None:
    to = node.attributes["to"]
    code = onnx.TensorProto.DataType.Value(to) if isinstance(to, str) else to
    node.attributes["to"] = element_dtype(code)


@upgrade("Optional")
def _optional(node: Draft) -> None:
    # An empty optional is None, whatever it might have held.
    node.attributes.pop("type", None)


@upgrade("OptionalHasElement")
def _optional_has_element(node: Draft) -> Value | None:
    return None if node.input(0) else constant(False, bool)


@upgrade("Scan", before=9)
def _batched_scan(node: Draft) -> None:
    raise ValueError("its batched form of opset 8 is not supported")


@upgrade("Add", "Sub", "Mul", "Div", "Pow", "Gemm", before=7)
@upgrade("And", "Or", "Xor", "Equal", "Less", "Greater", before=7)
def _explicit_broadcast(node: Draft) -> None:
    # Without `axis`, the old rule is a special case of today's.
    node.attributes.pop("broadcast", None)
    if "axis" in node.attributes:
        raise ValueError("broadcasting by `axis` needs converting to opset 7 or later")


@upgrade("PRelu", before=7)
def _per_channel_prelu(node: Draft) -> None:
    raise ValueError("its per-channel form needs converting to opset 7 or later")
