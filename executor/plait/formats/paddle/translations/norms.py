"""Normalisation layers."""

from plait.formats.emitter import constant, extent
from plait.formats.paddle.call import Call
from plait.formats.paddle.translation import translation
from plait.formats.paddle.translations.images import channels_first
from plait.graph.ir import Value

_LAYOUT = "data_format=data_layout"


def _affine(call: Call, x: Value, scale: Value | None, bias: Value | None) -> list[Value]:
    """A scale and a bias for each channel, of which Paddle may leave out either."""
    return [
        given or call.emit("Expand", call.like(neutral, x), call.integers(extent(call, x, 1)))
        for given, neutral in ((scale, 1), (bias, 0))
    ]


@translation(
    legacy=f"batch_norm|sync_batch_norm(X, Mean, Variance, Scale, Bias, {_LAYOUT}) -> Y",
    pir="batch_norm|sync_batch_norm(x, mean, variance, scale, bias) -> 0",
    rowwise=True,
)
def batch_norm(
    call: Call,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    is_test: bool = True,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Value:
    uses_stored = use_global_stats or (is_test and not trainable_statistics)

    def normalised(x: Value) -> Value:
        inputs = x, *_affine(call, x, scale, bias), mean, variance
        mode = int(not uses_stored)
        return call.emit("BatchNormalization", *inputs, epsilon=epsilon, training_mode=mode)

    return channels_first(call, x, data_format, normalised)


@translation(legacy="layer_norm(X, Scale, Bias) -> Y", rowwise=True)
@translation(pir="layer_norm(x, scale, bias) -> 0", rowwise=True)
def layer_norm(
    call: Call,
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Value:
    """Paddle keeps the scale and the bias flat."""
    axis = begin_norm_axis % call.rank(x) - call.rank(x)
    shape = call.emit("Shape", x, start=axis)
    if axis != -1:
        scale, bias = (given and call.reshape(given, shape) for given in (scale, bias))
    scale = scale or call.emit("Expand", call.like(1, x), shape)
    return call.emit("LayerNormalization", x, scale, bias, axis=axis, epsilon=epsilon)


@translation(legacy="instance_norm(X, Scale, Bias) -> Y", pir="instance_norm(x, scale, bias) -> 0")
def instance_norm(
    call: Call,
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    epsilon: float = 1e-5,
) -> Value:
    return call.emit("InstanceNormalization", x, *_affine(call, x, scale, bias), epsilon=epsilon)


@translation(legacy=f"group_norm(X, Scale, Bias, {_LAYOUT}) -> Y")
@translation(pir="group_norm(x, scale, bias) -> 0")
def group_norm(
    call: Call,
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    groups: int = 1,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> Value:
    def normalised(x: Value) -> Value:
        affine = _affine(call, x, scale, bias)
        return call.emit("GroupNormalization", x, *affine, num_groups=groups, epsilon=epsilon)

    return channels_first(call, x, data_format, normalised)


@translation(legacy=f"affine_channel(X, Scale, Bias, {_LAYOUT})")
def affine_channel(
    call: Call, x: Value, scale: Value, bias: Value, data_format: str = "NCHW"
) -> Value:
    shape = constant([-1, *[1] * (0 if data_format == "NHWC" else call.rank(x) - 2)])
    scale, bias = (call.emit("Reshape", given, shape) for given in (scale, bias))
    return call.emit("Add", call.emit("Mul", x, scale), bias)
