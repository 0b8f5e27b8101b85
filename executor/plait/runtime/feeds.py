"""Turns what a caller passes into the values of a run, and a run's values into the caller's own."""

import numpy as np

from plait.errors import InputError
from plait.graph.program import TensorSpec
from plait.graph.types import STRING, Array, Data, dtype_name


def as_feed(spec: TensorSpec, given: object) -> Data:
    """Arrays keep their dtype. Plain numbers and lists take the declared one, if they fit it."""
    if type(given) is np.ndarray and given.dtype == spec.dtype and spec.kind == "tensor":
        return given
    if given is None and spec.kind == "optional":
        return None
    arrays = isinstance(given, list) and all(isinstance(item, np.ndarray) for item in given)
    if spec.kind == "sequence" or (arrays and (spec.kind == "optional" or spec.dtype is None)):
        if not isinstance(given, list | tuple):
            raise InputError(f"input '{spec.name}' must be a list of arrays")
        items = [_as_tensor(spec, item) for item in given]
        for item in items:
            spec.require_dtype(item.dtype)
        return items
    return _as_tensor(spec, given)


def _as_tensor(spec: TensorSpec, given: object) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"input '{spec.name}' is not a tensor: {error}") from error
    if array.dtype.kind == "U":
        return array.astype(STRING)
    if spec.dtype is None or hasattr(given, "dtype") or array.dtype.kind not in "biuf":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    with np.errstate(all="ignore"):
        converted = array.astype(spec.dtype)
    rounds = spec.dtype.kind not in "biuO"
    fits = np.isfinite(converted) == np.isfinite(array) if rounds else converted == array
    if not fits.all() or (spec.dtype == STRING and array.size):
        value = array.flat[np.argmin(fits)]
        raise InputError(f"input '{spec.name}' holds {value}, which is no {dtype_name(spec.dtype)}")
    return converted


def as_result(data: Data) -> Data:
    """A copy that shares nothing with feeds, weights or other results."""
    if isinstance(data, list):
        return [as_result(item) for item in data]
    return None if data is None else np.array(data, order="C")
