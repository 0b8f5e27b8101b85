"""The ops with which detectors propose, decode and select boxes."""

from collections.abc import Sequence

import numpy as np

from plait.formats.emitter import constant, count_to, extent, refuse
from plait.formats.paddle.call import Call
from plait.formats.paddle.translation import Ints, translation
from plait.formats.paddle.translations.ragged import Sequences
from plait.graph.ir import Value
from plait.graph.types import FLOAT32


def _by_image(call: Call, boxes: Value, counts: Value | None) -> Sequences:
    """Boxes are told apart by counts, or by their LoD. With neither, there is one image."""
    if counts or not call.lod(boxes):
        offsets = Sequences.of_lengths(call, counts or extent(call, boxes, 0)).offsets
        return Sequences(call, offsets, extent(call, boxes, 0))
    return Sequences.of(call, boxes)


@translation(legacy="yolo_box(X, ImgSize) -> Boxes, Scores", pir="yolo_box(x, image_sizes)")
def yolo_box(
    call: Call,
    x: Value,
    image_sizes: Value,
    anchors: Ints,
    class_num: int,
    conf_thresh: float = 0.01,
    downsample_ratio: int = 32,
    clip_bbox: bool = True,
    scale_x_y: float = 1,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Value, Value]:
    count, batch, cells = len(anchors) // 2, extent(call, x, 0), call.emit("Shape", x, start=2)
    fields = call.reshape(call.slice(x, 1, count * iou_aware), batch, count, 5 + class_num, cells)
    fields = call.transpose(fields, 0, 1, 3, 4, 2)
    confidence = call.emit("Sigmoid", call.slice(fields, 4, 4, 5))
    if iou_aware:
        overlap = call.unsqueeze(call.emit("Sigmoid", call.slice(x, 1, 0, count)), 4)
        confidence = call.apply("Pow", confidence, 1 - iou_aware_factor)
        confidence = call.emit("Mul", confidence, call.apply("Pow", overlap, iou_aware_factor))
    # From here on, the last axis is (x, y).
    grid = call.emit("CastLike", call.emit("Gather", cells, constant([1, 0])), x)
    image = call.emit("CastLike", call.emit("Gather", image_sizes, constant([1, 0]), axis=1), x)
    image = call.unsqueeze(image, 1, 2, 3)
    shifts = call.apply("Mul", call.emit("Sigmoid", call.slice(fields, 4, 0, 2)), scale_x_y)
    centres = call.emit("Add", call.apply("Sub", shifts, (scale_x_y - 1) / 2), _cells(call, x))
    halves = np.reshape(anchors, (count, 1, 1, 2)) / (2 * downsample_ratio)
    reach = call.apply("Mul", call.emit("Exp", call.slice(fields, 4, 2, 4)), halves.tolist())
    cell = call.emit("Div", image, grid)
    low, high = (call.emit("Mul", call.emit(op, centres, reach), cell) for op in ("Sub", "Add"))
    if clip_bbox:
        low, high = call.apply("Max", low, 0), call.emit("Min", high, call.apply("Sub", image, 1))
    boxes = call.emit("Concat", low, high, axis=4)
    scores = call.emit("Mul", call.emit("Sigmoid", call.slice(fields, 4, 5)), confidence)
    is_faint = call.apply("Less", confidence, conf_thresh)
    boxes, scores = (call.emit("Where", is_faint, call.like(0, x), y) for y in (boxes, scores))
    return call.reshape(boxes, 0, -1, 4), call.reshape(scores, 0, -1, class_num)


def _cells(call: Call, x: Value) -> Value:
    """The (x, y) of each cell of a feature map: [height, width, 2]."""
    rows, columns = (count_to(call, extent(call, x, axis)) for axis in (2, 3))
    down = call.emit("Mul", call.unsqueeze(rows, 1, 2), constant([0, 1]))
    across = call.emit("Mul", call.unsqueeze(columns, 1), constant([1, 0]))
    return call.emit("CastLike", call.emit("Add", down, across), x)


@translation(legacy="prior_box(Input, Image) -> Boxes, Variances", pir="prior_box(x, image)")
def prior_box(
    call: Call,
    x: Value,
    image: Value,
    min_sizes: Sequence[float],
    max_sizes: Sequence[float] = (),
    aspect_ratios: Sequence[float] = (),
    variances: Sequence[float] = (),
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0,
    step_h: float = 0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Value, Value]:
    ratios = [1.0]
    for ratio in aspect_ratios:
        if not np.isclose(ratios, ratio, rtol=0, atol=1e-6).any():
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sides: list[tuple[float, float]] = []
    for index, least in enumerate(min_sizes):
        own = [(least * ratio**0.5, least / ratio**0.5) for ratio in ratios]
        if max_sizes:
            side = (least * max_sizes[index]) ** 0.5
            own.insert(1 if min_max_aspect_ratios_order else len(own), (side, side))
        sides += own
    grid, size = (
        call.cast(call.emit("Gather", call.emit("Shape", y), constant([3, 2])), FLOAT32)
        for y in (x, image)
    )
    step = call.like([step_w, step_h], x) if step_w and step_h else call.emit("Div", size, grid)
    centres = call.unsqueeze(call.emit("Mul", call.apply("Add", _cells(call, x), offset), step), 2)
    halves = (np.array(sides) / 2).tolist()
    corners = (call.emit("Div", call.apply(op, centres, halves), size) for op in ("Sub", "Add"))
    boxes = call.emit("Concat", *corners, axis=3)
    if clip:
        boxes = call.emit("Clip", boxes, call.like(0, x), call.like(1, x))
    return boxes, call.emit("Expand", call.like(variances, x), call.emit("Shape", boxes))


@translation(legacy="box_coder(TargetBox, PriorBox, PriorBoxVar) -> OutputBox", rowwise=True)
@translation(pir="box_coder(priors, spreads, deltas)", rowwise=True)
def decode_boxes(
    call: Call,
    deltas: Value,
    priors: Value,
    spreads: Value | None = None,
    variance: Sequence[float] = (),
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
) -> Value:
    if code_type != "decode_center_size":
        raise ValueError("it is supported only for decoding")
    priors, pixel = call.unsqueeze(priors, axis), 0 if box_normalized else 1
    if spreads or variance:
        factors = call.unsqueeze(spreads, axis) if spreads else call.like(variance, deltas)
        deltas = call.emit("Mul", deltas, factors)
    low, high = call.slice(priors, 2, 0, 2), call.slice(priors, 2, 2)
    sides = call.apply("Add", call.emit("Sub", high, low), pixel)
    shifts = call.apply("Add", call.slice(deltas, 2, 0, 2), 0.5)
    centres = call.emit("Add", low, call.emit("Mul", shifts, sides))
    reach = call.emit(
        "Mul", call.emit("Exp", call.slice(deltas, 2, 2)), call.apply("Div", sides, 2)
    )
    far = call.apply("Sub", call.emit("Add", centres, reach), pixel)
    return call.emit("Concat", call.emit("Sub", centres, reach), far, axis=2)


@translation(legacy="roi_align(X, ROIs, RoisNum)", pir="roi_align(x, boxes, counts)")
def roi_align(
    call: Call,
    x: Value,
    boxes: Value,
    counts: Value | None = None,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Value:
    return call.emit(
        "RoiAlign",
        *(x, boxes, _by_image(call, boxes, counts).owners),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=spatial_scale,
    )


@translation(legacy="multiclass_nms3(BBoxes, Scores, RoisNum) -> Out, Index, NmsRoisNum")
@translation(pir="multiclass_nms3(boxes, scores, counts)")
def multiclass_nms(
    call: Call,
    boxes: Value,
    scores: Value,
    counts: Value | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    nms_eta: float = 1,
    normalized: bool = True,
    background_label: int = 0,
) -> tuple[Value, ...]:
    offsets = _by_image(call, boxes, counts).offsets if call.rank(scores) == 2 else None
    results = call.emit_many(
        *(3, "MulticlassNms", boxes, scores, offsets),
        most_overlap=nms_threshold,
        tightening=nms_eta,
        in_pixels=not normalized,
        background=background_label,
        least_score=score_threshold,
        most_tried=nms_top_k,
        most_kept=keep_top_k,
    )
    return tuple(results)


@translation(legacy="matrix_nms(BBoxes, Scores) -> Out, Index, RoisNum")
@translation(pir="matrix_nms(boxes, scores)")
def matrix_nms(
    call: Call,
    boxes: Value,
    scores: Value,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2,
    normalized: bool = True,
    background_label: int = 0,
) -> tuple[Value, ...]:
    results = call.emit_many(
        *(3, "MatrixNms", boxes, scores),
        least_decayed=post_threshold,
        sigma=gaussian_sigma if use_gaussian else None,
        in_pixels=not normalized,
        background=background_label,
        least_score=score_threshold,
        most_tried=nms_top_k,
        most_kept=keep_top_k,
    )
    return tuple(results)


@translation(
    legacy="generate_proposals_v2(Scores, BboxDeltas, ImShape, Anchors, Variances, "
    "pre_nms_top_n=pre_nms_topN, post_nms_top_n=post_nms_topN) -> RpnRois, RpnRoiProbs, RpnRoisNum",
    pir="generate_proposals(scores, deltas, image_sizes, anchors, variances)",
)
def generate_proposals(
    call: Call,
    scores: Value,
    deltas: Value,
    image_sizes: Value,
    anchors: Value,
    variances: Value,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool = True,
) -> tuple[Value, ...]:
    refuse(nms_thresh=nms_thresh <= 0)
    scores = call.reshape(call.transpose(scores, 0, 2, 3, 1), 0, -1)
    deltas = call.reshape(call.transpose(deltas, 0, 2, 3, 1), 0, -1, 4)
    deltas = call.emit("Mul", deltas, call.reshape(variances, -1, 4))
    growth_limit = float(np.log(1000 / 16))
    deltas = call.apply("Min", deltas, [np.inf, np.inf, growth_limit, growth_limit])
    anchors, decoding = call.reshape(anchors, -1, 4), "decode_center_size"
    boxes = decode_boxes(call, deltas, anchors, code_type=decoding, box_normalized=not pixel_offset)
    results = call.emit_many(
        *(3, "SelectProposals", boxes, scores, image_sizes),
        most_tried=pre_nms_top_n if pre_nms_top_n > 0 else -1,
        most_kept=post_nms_top_n if post_nms_top_n > 0 else -1,
        most_overlap=nms_thresh,
        tightening=eta,
        least_side=max(min_size, 1),
        in_pixels=pixel_offset,
    )
    return tuple(results)


@translation(
    legacy="distribute_fpn_proposals(FpnRois, RoisNum) "
    "-> MultiFpnRois, MultiLevelRoIsNum, RestoreIndex",
    pir="distribute_fpn_proposals(boxes, counts)",
)
def distribute_proposals(
    call: Call,
    boxes: Value,
    counts: Value | None = None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> tuple[list[Value], list[Value], Value]:
    """Sends each box to the level of the feature pyramid that suits its size."""
    cut = _by_image(call, boxes, counts)
    sides = call.emit("Sub", call.slice(boxes, 1, 2), call.slice(boxes, 1, 0, 2))
    is_turned = call.apply("Less", sides, 0)
    sides = call.emit(
        "Where", is_turned, call.like(0, sides), call.apply("Add", sides, pixel_offset)
    )
    size = call.emit("Sqrt", call.emit("ReduceProd", sides, constant([1]), keepdims=0))
    ratio = call.apply("Add", call.apply("Div", size, refer_scale), 1e-6)
    # A box's level is the highest whose least ratio it reaches.
    least = [2.0 ** (level - refer_level) for level in range(min_level + 1, max_level + 1)]
    reached = call.cast(call.apply("GreaterOrEqual", call.unsqueeze(ratio, 1), least), "int32")
    levels = call.emit("ReduceSum", reached, constant([1]), keepdims=0)
    masks = [call.apply("Equal", levels, level) for level in range(len(least) + 1)]
    chosen = [call.reshape(call.emit("NonZero", mask), -1) for mask in masks]
    order = call.integers(chosen)
    restore = call.emit_many(2, "TopK", order, call.integers(cut.rows), largest=0)[1]
    shares = [cut.reduced(call.cast(mask, "int32"), "sum") for mask in masks]
    parts = [
        call.with_lod(call.emit("Gather", boxes, own), (Sequences.of_lengths(call, share).offsets,))
        for own, share in zip(chosen, shares, strict=True)
    ]
    return parts, shares, call.unsqueeze(call.cast(restore, "int32"), 1)
