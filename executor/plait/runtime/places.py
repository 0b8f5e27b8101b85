"""The places that programs run on, each with one back end and one queue for all its models."""

import threading
from functools import cache

from plait.backends.backend import Backend, Precision
from plait.backends.cpu.backend import CpuBackend
from plait.backends.cpu.target import Target
from plait.errors import InputError
from plait.runtime.plaiting import SharedQueue

_lock = threading.Lock()


def open_place(place: str, precision: Precision, threads: int) -> tuple[Backend, SharedQueue]:
    with _lock:
        return _backend(place, precision), _shared_queue(place, threads)


@cache
def _backend(place: str, precision: Precision) -> Backend:
    if place != "cpu":
        raise InputError(f"there is no place '{place}'; Plait runs on 'cpu'")
    return CpuBackend(Target.host(), precision)


@cache
def _shared_queue(place: str, threads: int) -> SharedQueue:
    return SharedQueue(threads)
