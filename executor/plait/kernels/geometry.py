"""Where the windows of a convolution or a pooling lie."""

from collections.abc import Sequence

from plait.graph.ir import Node
from plait.kernels import specs
from plait.kernels.lowering import channels_last, operand
from plait.kernels.views import View
from plait.ops.nn.windows import Sweep, sweeps, transposed_sweeps

_GEOMETRY = (
    "auto_pad",
    "pads",
    "strides",
    "dilations",
    "ceil_mode",
    "output_padding",
    "output_shape",
)


def _already_guarded(*_: object) -> None:
    """The op's type rule has required all that the geometry needs."""


def is_transposed(convolution: Node) -> bool:
    return bool(convolution.attributes["kind"] == "ConvTranspose")


def sweeps_of(node: Node) -> list[Sweep]:
    extents, given = node.operands[0].shape[2:], node.attributes.get("geometry", node.attributes)
    common = {name: given[name] for name in _GEOMETRY if name in given}
    if node.op != "Convolution":
        return sweeps(_already_guarded, extents, given["kernel_shape"], **common)
    taps = node.operands[1].shape[2:]
    if is_transposed(node):
        return transposed_sweeps(_already_guarded, extents, taps, **common)
    return sweeps(_already_guarded, extents, taps, **common)


def slides_of(node: Node) -> tuple[specs.Slide, ...]:
    return tuple(
        specs.Slide(s.extent, s.count, s.taps, s.stride, s.dilation, s.before)
        for s in sweeps_of(node)
    )


def by_place(view: View) -> View:
    """[batch, *places, channels]"""
    return view.transposed(channels_last(len(view.shape)))


def image_operands(views: Sequence[View]) -> list[specs.Operand]:
    return [operand(by_place(view)) for view in views]
