"""The three caches, as users see them."""

from plait.cache.memory import CacheStats
from plait.cache.store import store
from plait.kernels.cache import KERNELS
from plait.runtime.executable import BUILDS, PLANS
from plait.runtime.memory_limit import choose_memory_limit


def cache_stats() -> dict[str, CacheStats]:
    """The figures of this process's kernel, build and plan caches."""
    return {"kernel": KERNELS.stats(), "build": BUILDS.stats(), "plan": PLANS.stats()}


def disk_cache_bytes() -> int:
    return store().disk.size()


def clear_caches(disk: bool = False) -> None:
    """Forget all kernels, builds and plans, on disk too if asked. Runs in progress go on."""
    PLANS.clear()
    BUILDS.clear()
    KERNELS.clear()
    if disk:
        store().disk.clear()


def set_memory_limit(nbytes: int | None) -> None:
    """Limit what a run in this process may allocate at once. None: half of the usable memory."""
    choose_memory_limit(nbytes)
    PLANS.clear()  # each was checked against the old limit
