"""Fourier transforms. A last axis of 1 holds real numbers, and one of 2 complex ones."""

from types import ModuleType

from plait.graph import dims
from plait.graph.dims import Dim
from plait.graph.ir import Value
from plait.graph.types import Array, Shape, TensorType
from plait.ops.nn.precision import like
from plait.ops.nn.windows import Require, require_now, sweeps, windows
from plait.ops.numeric import widened
from plait.ops.registry import op
from plait.ops.shapes import Shapes, constant_ints, normal_axis, with_dim


def _check_signal(require: Require, shape: Shape) -> None:
    fits = dims.maximum(dims.equal(shape[-1], 1), dims.equal(shape[-1], 2))
    require(fits, "the last extent of signal {} must be 1 or 2", shape)


def _signal_axis(axis: int, rank: int) -> int:
    if normal_axis(axis, rank) == rank - 1:
        raise ValueError("the last axis holds the parts of a number, and cannot be transformed")
    return axis % rank


def _numbers(x: Array) -> Array:
    _check_signal(require_now, x.shape)
    x = widened(x)
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _forward(xp: ModuleType, signal: Array, length: int, axis: int, onesided: int) -> Array:
    if onesided and signal.dtype.kind == "c":
        raise ValueError("a one-sided transform needs a real signal")
    return (xp.fft.rfft if onesided else xp.fft.fft)(signal, length, axis)


def _parts(xp: ModuleType, spectrum: Array) -> Array:
    return xp.stack([spectrum.real, spectrum.imag], -1)


def _bins(length: Dim, onesided: int) -> Dim:
    return length // 2 + 1 if onesided else length


def _dft_type(
    shapes: Shapes,
    x: Value,
    dft_length: Value | None = None,
    axis: Value | None = None,
    *,
    inverse: int,
    onesided: int,
) -> TensorType:
    _check_signal(shapes.require, x.shape)
    index = _signal_axis(constant_ints(axis)[0] if axis else -2, x.rank)
    real = inverse and onesided
    natural = 2 * (x.shape[index] - 1) if real else x.shape[index]
    length = shapes.extents(dft_length)[0] if dft_length else natural
    shapes.require(dims.at_most(1, length), "cannot transform {} points", length)
    shape = with_dim(x.shape[:-1], index, length if real else _bins(length, onesided))
    return TensorType(x.dtype, (*shape, 1 if real else 2))


@op("DFT", _dft_type)
def dft(
    xp: ModuleType,
    x: Array,
    dft_length: Array | None = None,
    axis: Array | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Array:
    index = _signal_axis(-2 if axis is None else axis.item(), x.ndim)
    length = None if dft_length is None else dft_length.item()
    signal = _numbers(x)
    if inverse and onesided:
        return like(xp.fft.irfft(signal, length, index)[..., None], x)
    if inverse:
        return like(_parts(xp, xp.fft.ifft(signal, length, index)), x)
    length = x.shape[index] if length is None else length
    return like(_parts(xp, _forward(xp, signal, length, index, onesided)), x)


def _stft_type(
    shapes: Shapes,
    signal: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int,
) -> TensorType:
    batch, samples = signal.shape[:2]
    if signal.rank != 2:
        _check_signal(shapes.require, signal.shape)
    (step,) = shapes.extents(frame_step)
    length = shapes.extents(frame_length)[0] if frame_length else window.size if window else samples
    if window:
        shapes.require_equal(window.size, length, "the lengths of the window and of a frame")
    shapes.require(dims.at_most(1, step), "the frame step must be positive, but is {}", step)
    shapes.require(dims.at_most(length, samples), "{} samples fill no frame of {}", samples, length)
    return TensorType(
        signal.dtype, (batch, (samples - length) // step + 1, _bins(length, onesided), 2)
    )


@op("STFT", _stft_type)
def stft(
    xp: ModuleType,
    signal: Array,
    frame_step: Array,
    window: Array | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int = 1,
) -> Array:
    # PyTorch exports real signals without their last axis.
    samples = widened(signal) if signal.ndim == 2 else _numbers(signal)
    length = samples.shape[1] if window is None else window.size
    length = length if frame_length is None else frame_length.item()
    along = sweeps(require_now, samples.shape[1:], (length,), strides=[frame_step.item()])
    frames = windows(xp, samples[:, None], along)[:, 0].swapaxes(1, 2)
    frames = frames if window is None else frames * widened(window)
    return like(_parts(xp, _forward(xp, frames, length, -1, onesided)), signal)
