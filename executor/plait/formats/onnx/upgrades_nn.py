"""Older forms of the neural-network operators."""

from plait.formats.emitter import constant
from plait.formats.onnx.draft import Draft, upgrade
from plait.formats.onnx.tensors import element_dtype
from plait.graph.types import FLOAT32


@upgrade("Softmax", "LogSoftmax", "Hardmax", before=13)
def _flattening_softmax(node: Draft) -> None:
    node.attributes["flatten"] = node.attributes.setdefault("axis", 1) != -1


@upgrade("MaxPool")
def _max_pool(node: Draft) -> None:
    node.attributes["with_indices"] = node.output_count > 1


@upgrade("BatchNormalization", before=14)
def _batch_normalization(node: Draft) -> None:
    if node.output_count > 1:
        raise ValueError("its training form needs converting to opset 14 or later")
    # The parameters' shapes say what `spatial` does.
    node.attributes.pop("spatial", None)
    node.attributes.pop("is_test", None)


@upgrade("GroupNormalization", before=21)
def _group_normalization(node: Draft) -> None:
    node.attributes["per_group"] = True


@upgrade("Upsample")
@upgrade("Resize", before=11)
def _resize(node: Draft) -> None:
    node.move_to_input("scales", 1, FLOAT32)
    node.op, node.inputs = "Resize", [node.input(0), None, node.input(1)]
    scales = node.input(2)
    growing = scales and scales.constant is not None and (scales.constant >= 1).all()
    node.attributes["nearest_mode"] = "floor" if growing else "legacy"
    node.attributes["coordinate_transformation_mode"] = "asymmetric"


@upgrade("GridSample", before=20)
def _grid_sample(node: Draft) -> None:
    node.attributes["mode"] = node.attributes.get("mode", "bilinear").removeprefix("bi")


@upgrade("RoiAlign", before=16)
def _roi_align(node: Draft) -> None:
    node.attributes["coordinate_transformation_mode"] = "output_half_pixel"


@upgrade("DFT", before=20)
def _dft(node: Draft) -> None:
    node.set_input(2, constant(node.attributes.pop("axis", 1)))


@upgrade("RNN", "GRU", "LSTM", before=7)
def _recurrent(node: Draft) -> None:
    # It only said whether the first output might be left out.
    node.attributes.pop("output_sequence", None)


@upgrade("QuantizeLinear", "DequantizeLinear")
@upgrade("QuantizeLinear", "DequantizeLinear", domain="com.microsoft")
def _quantisation_dtypes(node: Draft) -> None:
    for name in ("output_dtype", "precision"):
        if code := node.attributes.pop(name, 0):
            node.attributes[name] = element_dtype(code)
