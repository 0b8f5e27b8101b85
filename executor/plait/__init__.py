"""Plait's engine: load a model once, build it into native code, and run it."""

from plait.backends.backend import DeviceStats
from plait.cache.memory import CacheStats
from plait.cache.store import set_cache_dir
from plait.errors import (
    CancelledError,
    DeadlineError,
    InputError,
    MemoryLimitError,
    ModelError,
    PlaitError,
    RunError,
)
from plait.formats import find_model_file
from plait.graph.program import Program, TensorSpec
from plait.runtime.caches import cache_stats, clear_caches, disk_cache_bytes, set_memory_limit
from plait.runtime.control import RunTimes, StepEvent
from plait.runtime.interpreter import Interpreter
from plait.runtime.load import load
from plait.runtime.machine import usable_cores
from plait.runtime.memory_limit import memory_limit
from plait.runtime.places import device_failure, device_stats, places, resolve_place
from plait.runtime.profile import Profile, StepTime
from plait.runtime.report import BuildReport, Report, RunsReport, StepReport
from plait.runtime.requests import Fetch
from plait.runtime.split import SplitFetch, submit_split

__all__ = [
    "BuildReport",
    "CacheStats",
    "CancelledError",
    "DeadlineError",
    "DeviceStats",
    "Fetch",
    "InputError",
    "Interpreter",
    "MemoryLimitError",
    "ModelError",
    "PlaitError",
    "Profile",
    "Program",
    "Report",
    "RunError",
    "RunTimes",
    "RunsReport",
    "SplitFetch",
    "StepEvent",
    "StepReport",
    "StepTime",
    "TensorSpec",
    "cache_stats",
    "clear_caches",
    "device_failure",
    "device_stats",
    "disk_cache_bytes",
    "find_model_file",
    "load",
    "memory_limit",
    "places",
    "resolve_place",
    "set_cache_dir",
    "set_memory_limit",
    "submit_split",
    "usable_cores",
]
