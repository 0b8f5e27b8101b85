"""Softmax and the normalisations."""

import numpy as np
import pytest

from plait.errors import InputError
from tests.ops.nn_oracle import Case, floats


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [7, 11, 13])
@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": 2}, {"axis": 3}], ids=str)
def test_softmax(op, opset, options):
    Case(op, 50 * floats(2, 3, 4, 5), opset=opset, **options).check()


@pytest.mark.parametrize("axis", [-1, 1])
def test_layer_norms(axis):
    x = floats(2, 3, 8)
    scale = floats(*x.shape[axis:])
    Case("LayerNormalization", x, scale, scale + 1, axis=axis, outputs=3).check()
    Case("RMSNormalization", x, scale, axis=axis, opset=23).check()


def test_half_precision_does_not_overflow_in_a_variance():
    x, scale = (300 * floats(2, 64)).astype(np.float16), np.ones(64, np.float16)
    Case("LayerNormalization", x, scale).check(2e-3)


def test_a_scale_may_not_widen_the_input():
    case = Case("LayerNormalization", floats(2, 1), floats(8))
    assert "does not broadcast to [2, 1]" in case.failed_guards()[0]


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 4, 5)])
@pytest.mark.parametrize(
    "options", [{"opset": 7}, {"opset": 9}, {}, {"training_mode": 1, "outputs": 3}], ids=str
)
def test_batch_normalization(shape, options):
    scale, bias, mean, variance = abs(floats(4, 3))
    Case("BatchNormalization", floats(*shape), scale, bias, mean, variance, **options).check()


def test_batch_normalization_with_statistics_for_each_position():
    parameters = abs(floats(4, 3, 5))
    Case("BatchNormalization", floats(2, 3, 5), *parameters, opset=7, spatial=0).check()


def test_norms_over_channels():
    x = floats(2, 6, 4, 5)
    Case("InstanceNormalization", x, *floats(2, 6)).check()
    Case("GroupNormalization", x, *floats(2, 6), num_groups=3).check()
    Case("LRN", x, size=3, alpha=0.5, beta=0.6, bias=2.0).check()


def test_old_group_normalization_scales_whole_groups():
    x, parameters = floats(2, 6, 5), floats(2, 3)
    old = Case("GroupNormalization", x, *parameters, num_groups=3, opset=18)
    new = Case("GroupNormalization", x, *parameters.repeat(2, 1), num_groups=3)
    np.testing.assert_array_equal(old.run(), new.run())


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_leaves_zeros_alone(p):
    Case("LpNormalization", floats(3, 4) * np.float32([0, 1, 1, 1]), axis=0, p=p, opset=13).check()


def test_an_axis_out_of_range_is_named():
    with pytest.raises(InputError, match="axis 2 is out of range"):
        Case("Softmax", floats(2, 3), axis=2).run()
