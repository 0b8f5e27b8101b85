"""Convolution and pooling."""

import numpy as np
import pytest

from plait.errors import InputError
from plait.ops.nn import convolution
from tests.ops.nn_oracle import Case, floats

GEOMETRIES = [
    {},
    {"strides": [2, 3]},
    {"pads": [1, 0, 2, 1]},
    {"pads": [1, 1, 1, 1], "strides": [2, 2], "dilations": [2, 1]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [3, 2]},
    {"auto_pad": "VALID", "strides": [2, 2]},
]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize(
    ("filters", "group"),
    [((6, 4, 3, 2), 1), ((6, 2, 3, 2), 2), ((4, 1, 3, 2), 4), ((8, 1, 3, 3), 4), ((5, 4, 1, 1), 1)],
)
def test_conv(geometry, filters, group):
    inputs = floats(2, 4, 10, 9), floats(*filters), floats(filters[0])
    Case("Conv", *inputs, group=group, **geometry).check()


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("rank", [1, 3])
def test_other_spatial_ranks(op, rank):
    inputs = floats(2, 3, *[7] * rank), floats(3, 3, *[3] * rank)
    Case(op, *inputs, strides=[2] * rank, pads=[1] * 2 * rank).check(1e-4)


def test_conv_in_bands(monkeypatch):
    monkeypatch.setattr(convolution, "_MOST_UNFOLDED_ELEMENTS", 1500)
    Case("Conv", floats(2, 4, 10, 9), floats(6, 2, 3, 3), group=2, pads=[1] * 4).check()


def test_conv_of_an_empty_batch():
    (y,) = Case("Conv", floats(0, 4, 5, 5), floats(6, 4, 3, 3)).run()
    assert y.shape == (0, 6, 3, 3)


@pytest.mark.parametrize(
    ("shape", "message"), [((1, 3, 5, 5), "must have 4 channels"), ((1, 4, 2, 5), "too small")]
)
def test_conv_refuses_an_input_that_does_not_fit(shape, message):
    case = Case("Conv", floats(*shape), floats(6, 4, 3, 3))
    assert message in case.failed_guards()[0]
    with pytest.raises(InputError, match=message):
        case.run()


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize(
    "geometry",
    [
        *GEOMETRIES,
        {"strides": [3, 2], "output_padding": [2, 1], "pads": [1, 0, 0, 1]},
        {"strides": [2, 2], "output_shape": [10, 7]},
    ],
    ids=str,
)
def test_conv_transpose(geometry, group):
    inputs = floats(2, 4, 5, 4), floats(4, 3, 3, 2), floats(3 * group)
    Case("ConvTranspose", *inputs, group=group, **geometry).check()


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
    ids=str,
)
def test_pooling(op, options, ceil_mode, geometry):
    if ceil_mode and "dilations" in geometry and "count_include_pad" in options:
        pytest.skip("here onnxruntime departs from ONNX's conformance cases, which we follow")
    x = floats(2, 3, 10, 9)
    Case(op, x, kernel_shape=[3, 2], ceil_mode=ceil_mode, **geometry, **options).check()


def test_padding_never_wins_a_max_pool():
    x = np.full((1, 1, 3, 3), -100, np.int8)
    Case("MaxPool", x, kernel_shape=[2, 2], pads=[1] * 4, outputs=2).check()


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pooling(op):
    Case(op, floats(2, 3, 4, 5), opset=13).check()


def test_max_unpool():
    geometry = {"kernel_shape": [2, 2], "strides": [2, 2]}
    peaks, indices = Case("MaxPool", floats(2, 3, 4, 6), outputs=2, **geometry).run()
    Case("MaxUnpool", peaks, indices, **geometry).check()
