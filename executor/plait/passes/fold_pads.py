"""Gives a convolution the zeros that a Pad puts around its input."""

from plait.ops.rearranging import pad_widths
from plait.ops.shapes import constant_ints
from plait.passes.rewrite import Op, Replacement, Rules

fold_pads = Rules()


@fold_pads.at("Conv")
def into_convolution(root: Op) -> Replacement | None:
    match root.arguments:
        case [Op("Pad", [Op() as x, Op() as pads, *options]) as padded, *rest] if root.node:
            filler, axes = (*options, None, None)[:2]
        case _:
            return None
    if (
        padded["mode"] != "constant"
        or root["auto_pad"] not in ("NOTSET", "VALID")
        or (filler and filler.scalar != 0)
    ):
        return None
    if any(given and given.value.constant is None for given in (pads, axes)):
        return None
    widths = pad_widths(
        pads.value.elements, constant_ints(axes.value) if axes else None, x.value.rank
    )
    added = [int(width[side]) for side in (0, 1) for width in widths[2:]]
    if widths[:2] != [(0, 0), (0, 0)] or min(added) < 0:
        return None
    own = (root["auto_pad"] == "NOTSET" and root["pads"]) or [0] * len(added)
    total = tuple(a + b for a, b in zip(own, added, strict=True))
    return Replacement(
        "Conv", [x, *rest], {**root.node.attributes, "pads": total, "auto_pad": "NOTSET"}
    )
