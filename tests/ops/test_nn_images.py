"""Resizing, sampling and box suppression."""

import sys

import numpy as np
import pytest

from plait.errors import InputError, ModelError
from tests.ops.nn_oracle import Case, Fed, codes, f32, floats

IMAGES = floats(2, 3, 10, 8)
TARGETS = [
    (f32([1, 1, 2, 3]),),
    (f32([1, 1, 0.5, 0.75]),),
    (f32([1, 1, 1.7, 0.65]),),
    (None, np.array([2, 3, 7, 13])),
    (None, np.array([2, 3, 1, 8])),
]
TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "asymmetric",
    "align_corners",
]


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nearest_mode": "floor"},
        {"nearest_mode": "ceil"},
        {"nearest_mode": "round_prefer_ceil"},
        {"mode": "linear"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "cubic", "antialias": 1},
    ],
    ids=str,
)
def test_resize(options, transformation):
    options = {"coordinate_transformation_mode": transformation, **options}
    for target in TARGETS:
        Case("Resize", IMAGES, None, *target, **options).check()


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_of_some_axes(policy):
    options = {"axes": [3, 2], "keep_aspect_ratio_policy": policy, "mode": "linear"}
    Case("Resize", IMAGES, None, None, np.array([5, 15]), **options).check()


def test_resize_of_a_crop():
    inputs = f32([0, 0, -0.2, 0.3, 1, 1, 0.8, 1.2]), None, np.array([2, 3, 5, 6])
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    Case("Resize", IMAGES, *inputs, mode="linear", **options).check()


def test_resize_with_empty_inputs_for_those_left_out():
    Case(
        "Resize", codes(np.uint8, 1, 2, 4, 5), f32([]), f32([]), np.array([1, 2, 9, 3]), opset=11
    ).check()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_old_opsets(mode):
    Case("Upsample", IMAGES, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]).check()
    Case("Upsample", IMAGES, f32([1, 1, 2.5, 3]), opset=9, mode=mode).check()
    Case("Resize", IMAGES, f32([1, 1, 0.6, 1.7]), opset=10, mode=mode).check()


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    Case("GridSample", IMAGES, Fed(1.5 * floats(2, 5, 6, 2)), **options).check(1e-4)


def test_grid_sample_of_volumes_and_in_its_first_opset():
    Case("GridSample", floats(2, 3, 4, 5, 6), floats(2, 3, 2, 4, 3)).check()
    Case("GridSample", IMAGES, floats(2, 5, 6, 2), opset=16, mode="bicubic").check(1e-4)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("options", [{}, {"sampling_ratio": 2}, {"mode": "max"}], ids=str)
def test_roi_align(opset, options):
    rois = f32([[0, 0, 15, 19], [3.3, 2.1, 9.7, 8], [-6, -5, 25, 9], [4, 4, 4, 4]])
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, **options}
    Case("RoiAlign", IMAGES, Fed(rois), np.array([0, 1, 1, 0]), opset=opset, **options).check()


def test_roi_align_refuses_an_absurd_region():
    with pytest.raises(InputError, match="too long"):
        Case("RoiAlign", IMAGES, f32([[0, 0, 1e9, 1e9]]), np.array([0])).run()


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("least_score", [None, f32([0.5]), f32([99])])
def test_non_max_suppression(centred, least_score):
    inputs = abs(floats(2, 60, 4)), Fed(floats(2, 3, 60)), np.array([9]), f32([0.2]), least_score
    Case("NonMaxSuppression", *inputs, center_point_box=centred).check()


def test_integer_images_are_rounded_and_do_not_wrap():
    image, scales = codes(np.uint8, 1, 2, 6, 6), f32([1, 1, 2, 2])
    (exact,) = Case("Resize", f32(image), None, scales, mode="cubic").run()
    (rounded,) = Case("Resize", image, None, scales, mode="cubic").run()
    assert exact.max() > 255
    np.testing.assert_array_equal(rounded, exact.round().clip(0, 255).astype(np.uint8), strict=True)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(1, 1, 5, 7), (3, 2, 2, 4), (1, 3, 4, 2, 5), (2, 1, 3, 3, 2)])
def test_affine_grid(size, align_corners):
    theta = floats(size[0], len(size) - 2, len(size) - 1)
    Case("AffineGrid", theta, np.array(size), align_corners=align_corners).check()


def test_an_image_decoder_without_pillow_is_refused_at_load(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ModelError, match="needs Pillow"):
        Case("ImageDecoder", codes(np.uint8, 9)).load()
