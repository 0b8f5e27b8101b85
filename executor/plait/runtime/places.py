"""The places that programs run on, each with one back end and one queue for all its models.

The CUDA back end is imported only where there is a driver, so that a CPU pays nothing for it.
"""

from __future__ import annotations

import ctypes
import logging
import re
import threading
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from plait.backends.backend import Backend, DeviceStats, Precision
from plait.backends.cpu.backend import CpuBackend
from plait.backends.cpu.target import Target
from plait.errors import InputError
from plait.runtime.machine import usable_cores
from plait.runtime.plaiting import SharedQueue

if TYPE_CHECKING:
    from plait.backends.cuda.device import Device

_DRIVER = "libcuda.so.1"
_INSTALL = "install plait[cuda13], or plait[cuda12] for an older driver"
_CUPY_CACHE = "CuPy's import needs a folder that exists or can be made, which CUPY_CACHE_DIR names"
_GPU_PACE = 32
"""About how many times more work a group may have on a GPU than on a core."""
_GPU_THREADS = 4
"""Enough to overlap copies with compute. More would only leave fewer requests to be grouped."""

_lock = threading.RLock()
_devices: dict[str, Device] = {}
_log = logging.getLogger(__name__)


def resolve_place(place: str | None = None) -> str:
    """The full name of a place that works. None and "auto" are the best that there is."""
    if place == "cpu":
        return place
    with _lock:
        if not place or place == "auto":
            return _best_place()
        if not (match := re.fullmatch(r"cuda(?::([0-9]{1,9}))?", str(place))):
            raise InputError(f"there is no place '{place}'; Plait runs on 'cpu' and 'cuda:N'")
        return _device(int(match[1] or 0)).place


def places() -> list[str]:
    """The CPU, then each GPU."""
    try:
        count = _count_gpus()
    except InputError:
        count = 0
    return ["cpu", *(f"cuda:{ordinal}" for ordinal in range(count))]


def device_stats() -> dict[str, DeviceStats]:
    """The figures of each GPU that this process has opened."""
    return {place: device.stats() for place, device in list(_devices.items())}


def device_failure() -> str | None:
    """Why a GPU cannot be used again in this process, if one has failed for good."""
    return next((device.failure for device in list(_devices.values()) if device.failure), None)


def default_threads(place: str) -> int:
    return usable_cores() if place == "cpu" else _GPU_THREADS


def open_place(place: str, precision: Precision, threads: int) -> tuple[Backend, SharedQueue]:
    """`place` is as `resolve_place` gives it."""
    with _lock:
        return _backend(place, precision), _shared_queue(place, threads)


def _has_driver() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


def _count_gpus() -> int:
    if not _has_driver():
        raise InputError(f"cannot use CUDA: there is no NVIDIA driver ({_DRIVER} was not found)")
    try:
        from plait.backends.cuda.device import count_devices

        return count_devices()
    except ModuleNotFoundError as error:
        raise InputError(f"cannot use CUDA: {error}; {_INSTALL}") from error
    except OSError as error:
        raise InputError(f"cannot use CUDA: {error}; {_CUPY_CACHE}") from error
    except (ImportError, RuntimeError) as error:
        raise InputError(f"cannot use CUDA: {error}") from error


def _device(ordinal: int) -> Device:
    if (place := f"cuda:{ordinal}") not in _devices:
        if ordinal >= (count := _count_gpus()):
            raise InputError(f"there is no place '{place}'; the number of GPUs is {count}")
        from plait.backends.cuda.device import Device

        try:
            _devices[place] = Device(ordinal)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot use {place}: {error}") from error
    return _devices[place]


@cache
def _best_place() -> str:
    if _has_driver() and find_spec("cupy"):
        try:
            return _device(0).place
        except InputError as error:
            _log.warning("running on the CPU: %s", error)
    return "cpu"


@cache
def _backend(place: str, precision: Precision) -> Backend:
    if place != "cpu":
        from plait.backends.cuda.backend import CudaBackend

        return CudaBackend(_devices[place], precision)
    if precision == "tf32":
        raise InputError("only a GPU has the precision tf32; the CPU has float32 and bfloat16")
    return CpuBackend(Target.host(), precision)


@cache
def _shared_queue(place: str, threads: int) -> SharedQueue:
    return SharedQueue(threads, 1 if place == "cpu" else _GPU_PACE)
