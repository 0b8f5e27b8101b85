"""Programs that use each op on images and boxes."""

import numpy as np
import paddle
from kit import IS_PIR, Feed, floats, given, program, random, raw, weight
from paddle.nn import functional
from paddle.vision import ops

IMAGES = (1, 4, 5, 6), (2, 4, 7, 5)


@program(x=floats(*IMAGES))
def convolutions(x):
    conv, up, last = functional.conv2d, functional.conv2d_transpose, x.transpose([0, 2, 3, 1])
    offsets, mask = (conv(x, weight(count, 4, 3, 2), stride=2, padding=1) for count in (24, 12))
    return {
        "conv2d": [
            conv(x, weight(2, 2, 3, 2), weight(2), (2, 1), [1, 0, 2, 1], (1, 2), groups=2),
            conv(x, weight(1, 4, 2, 3), stride=2, padding="SAME", dilation=2),
            conv(last, weight(2, 4, 3, 3), weight(2), padding="VALID", data_format="NHWC"),
        ],
        "depthwise": conv(x, weight(4, 1, 3, 3), stride=2, padding=(1, 0), groups=4),
        "conv3d": functional.conv3d(x.unsqueeze(1), weight(1, 1, 2, 3, 2), stride=2, padding=1),
        "conv1d": functional.conv1d(x[:, :, 0], weight(2, 4, 3), padding=2, dilation=2),
        "transposed": [
            up(x, weight(4, 1, 3, 2), None, (2, 1), (1, 0), (1, 0), groups=2),
            up(x[:, :, :3, :3], weight(4, 1, 3, 3), stride=2, padding=1, output_size=[6, 5]),
            up(last, weight(4, 1, 2, 3), padding="SAME", data_format="NHWC"),
            up(x, weight(4, 1, 2, 2), padding=[1, 0, 0, 2], dilation=2, groups=4),
        ],
        "deformable": ops.deform_conv2d(x, offsets, weight(2, 2, 3, 2), None, 2, 1, 1, 2, 2, mask),
    }


@program(x=floats(*IMAGES))
def pooling(x):
    x, last = x[:, :2], x.transpose([0, 2, 3, 1])
    average, largest = functional.avg_pool2d, functional.max_pool2d
    grid = x.transpose([0, 2, 3, 1])[:, :3] * 0.7
    results = {
        "max": [largest(x, 3, 2, 1, ceil_mode=True), largest(last, 2, data_format="NHWC")],
        "empty windows": [
            largest(x, 2, 2, 1, ceil_mode=True).clip(min=-9.0),
            average(x, 2, 2, 1, ceil_mode=True, exclusive=False),
        ],
        "average": [
            average(x, (3, 2), 2, (1, 0), ceil_mode=True),
            average(x, 3, 2, 1, ceil_mode=True, exclusive=False),
            average(x, 3, 2, "SAME"),
        ],
        "adaptive": [functional.adaptive_avg_pool2d(x, size) for size in (1, (3, 4), 6)],
        "adaptive max": [functional.adaptive_max_pool2d(x, size) for size in (1, (2, 4))],
        "pool3d": functional.avg_pool3d(x.unsqueeze(1), 2, 1),
        "pixel_shuffle": functional.pixel_shuffle(last, 2, "NHWC"),
        "channel_shuffle": functional.channel_shuffle(last, 2, "NHWC"),
        "grid_sample": [
            functional.grid_sample(x, grid),
            functional.grid_sample(x, grid, "nearest", "border", False),
            functional.grid_sample(x, grid, "bilinear", "reflection", False),
        ],
    }
    if IS_PIR:
        return results
    return results | {
        "global": raw("pool2d", {"X": x}, ksize=[2, 2], pooling_type="max", global_pooling=True),
        "shuffle_channel": raw("shuffle_channel", {"X": paddle.concat([x, -x], 1)}, group=2),
    }


@program(x=floats((1, 1, 5, 6), (2, 1, 7, 3)), row=floats((1, 1, 1, 14), (1, 1, 1, 26)))
def resizing(x, row):
    resize, size = functional.interpolate, paddle.shape(x)[2:].astype("int32") + 2
    results = {
        f"{mode}, {options}": [
            resize(x, (4, 9), mode=mode, **options),
            resize(x, scale_factor=(1.5, 0.7), mode=mode, **options),
        ]
        for mode, options in (
            ("nearest", {}),
            ("bilinear", {}),
            ("bilinear", {"align_mode": 1}),
            ("bilinear", {"align_corners": True}),
            ("bicubic", {}),
            ("bicubic", {"align_corners": True}),
        )
    }
    results |= {
        "one pixel": resize(x, (1, 1), mode="bilinear"),
        "too slight to change the size": [
            resize(x, scale_factor=1.17, mode=mode) for mode in ("nearest", "bilinear", "bicubic")
        ],
        "doubled": resize(x, scale_factor=2),
        "ties": [resize(row, (1, width)) for width in (22, 46, 82)],
        "size in a tensor": resize(x, size, mode="bilinear"),
        "size in a list": resize(x, [size[0], 3]),
        "scale in a tensor": resize(x, scale_factor=paddle.full([2], 1.5), mode="bilinear"),
        "channels last": resize(x.transpose([0, 2, 3, 1]), (3, 4), data_format="NHWC"),
        "linear": resize(x[:, 0], [4], mode="linear", data_format="NCW"),
        "trilinear": resize(x.unsqueeze(1), [2, 3, 4], mode="trilinear", data_format="NCDHW"),
    }
    if IS_PIR:
        return results
    return results | {
        f"first {method}, {aligned}": raw(
            f"{method}_interp", {"X": x}, scale=1.5, interp_method=method, align_corners=aligned
        )
        for method in ("nearest", "bilinear")
        for aligned in (False, True)
    }


@program(x=floats((1, 4, 2, 3), (2, 4, 2, 3)))
def norms(x):
    x = x * 0.1
    last, affine = x.transpose([0, 2, 3, 1]), (weight(4), weight(4))
    stored = weight(4), weight(4, low=1, high=2)
    results = {
        "batch_norm": [
            functional.batch_norm(x, *stored, *affine, epsilon=9e-4),
            functional.batch_norm(last, *stored, *affine, data_format="NHWC"),
            functional.batch_norm(x[:, :, 0, 0], *stored, *affine),
        ],
        "layer_norm": [
            functional.layer_norm(x, [2, 3], weight(6), weight(6), 9e-4),
            functional.layer_norm(x, [3]),
        ],
        "instance_norm": functional.instance_norm(x, weight=affine[0], bias=affine[1], eps=9e-4),
        "group_norm": [
            paddle.nn.GroupNorm(2, 4, 9e-4, weight_attr=paddle.nn.initializer.Uniform())(x),
            paddle.nn.GroupNorm(2, 4, weight_attr=False, bias_attr=False, data_format="NHWC")(last),
        ],
        "prelu": [
            functional.prelu(x, weight(1)),
            functional.prelu(x, affine[0]),
            functional.prelu(last, affine[0], "NHWC"),
        ],
    }
    if IS_PIR:
        unused = weight(4), weight(4, low=1, high=2)
        by_batch = functional.batch_norm(x, *unused, *affine, use_global_stats=False)
        return results | {"batch statistics": by_batch}
    inputs = {"X": x, "Scale": affine[0], "Bias": affine[1]}
    return results | {"affine_channel": raw("affine_channel", inputs, data_layout="NCHW")}


def boxes(*shapes):
    def drawn(shape):
        low = random.integers(0, 80, (*shape, 2)) / 4
        return np.concatenate([low, low + random.integers(8, 80, (*shape, 2)) / 4], -1)

    return Feed([drawn(shape).astype("float32") for shape in shapes])


def multiclass_nms(boxes, scores, counts, *settings):
    if IS_PIR:
        return list(paddle._C_ops.multiclass_nms3(boxes, scores, counts, *settings))
    names = "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label"
    inputs = {"BBoxes": boxes, "Scores": scores} | ({} if counts is None else {"RoisNum": counts})
    options = dict(zip(names.split(), settings, strict=True))
    return raw("multiclass_nms3", inputs, "Out Index NmsRoisNum", **options)


@program(
    shared=boxes((1, 20), (2, 12)),
    scores=floats((1, 3, 20), (2, 3, 12), low=0, high=1),
    own=boxes((9, 3), (14, 3)),
    own_scores=floats((9, 3), (14, 3), low=0, high=1),
    counts=given([9], [6, 8], dtype="int32"),
)
def suppression(shared, scores, own, own_scores, counts):
    everything = {"return_index": True, "return_rois_num": True}
    return {
        "nms": multiclass_nms(shared, scores, None, 0.2, 10, 8, 0.3, True, 1.0, -1),
        "adaptive nms": multiclass_nms(shared, scores, None, 0.1, -1, -1, 0.7, False, 0.8, 1),
        "nms of nothing": multiclass_nms(shared, scores, None, 2.0, 10, 8, 0.3, True, 1.0, 0),
        "nms by class": multiclass_nms(own, own_scores, counts, 0.2, 6, 7, 0.2, False, 1.0, 0),
        "matrix_nms": ops.matrix_nms(shared, scores, 0.2, 0.3, 10, 12, **everything),
        "gaussian": ops.matrix_nms(shared, scores, 0.2, 0.1, -1, 9, True, 1.5, -1, False, True),
    }


@program(
    x=floats((1, 16, 2, 3), (2, 16, 3, 3)),
    sizes=given([[40, 50]], [[48, 40], [30, 36]], dtype="int32"),
    regions=boxes((5,), (7,)),
    counts=given([5], [3, 4], dtype="int32"),
)
def detection(x, sizes, regions, counts):
    anchors, image = [10, 13, 16, 30], functional.interpolate(x[:, :1], scale_factor=8)
    priors, spreads = ops.prior_box(x, image, [6.0], [10.0], [2.0], [0.1, 0.1, 0.2, 0.2])
    deltas = paddle.stack([regions, -regions]) * 0.05
    decode = {"code_type": "decode_center_size"}
    proposing = x[:, :3], x[:, 4:], sizes.astype("float32"), priors * 40, spreads * 3
    levels, restore, per_level = ops.distribute_fpn_proposals(regions, 2, 4, 3, 8, True, counts)
    return {
        "yolo_box": ops.yolo_box(x, sizes, anchors, 3, 0.4, 16, scale_x_y=1.1),
        "iou aware": ops.yolo_box(x, sizes, anchors, 2, 0.3, 8, False, None, 1.0, True, 0.4),
        "prior_box": [priors, spreads],
        "prior_box in Caffe's order": ops.prior_box(
            x, image, [4.0, 9.0], [8.0, 12.0], [3.0], [1.0] * 4, True, True, [5.0, 7.0], 0.3, True
        )[0],
        "box_coder": [
            ops.box_coder(regions, [0.1, 0.1, 0.2, 0.2], deltas, box_normalized=False, **decode),
            ops.box_coder(regions, regions * 0.02, deltas.transpose([1, 0, 2]), axis=1, **decode),
        ],
        "roi_align": [
            ops.roi_align(x[:, :2], regions, counts, (2, 3), 0.1),
            ops.roi_align(x[:, :2], regions, counts, 2, 0.07, 2, aligned=False),
        ],
        "proposals": ops.generate_proposals(*proposing, 15, 6, 0.4, 5.0, 1.0, False, True),
        "proposals in pixels": ops.generate_proposals(*proposing, 99, 9, 0.6, 2.0, 0.9, True, True),
        "no proposals": ops.generate_proposals(*proposing, 15, 6, 0.4, 99.0, 1.0, False, True),
        "pyramid": [*levels, restore, *per_level],
    }
