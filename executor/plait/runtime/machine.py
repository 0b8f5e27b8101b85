"""How many cores and how much memory this process may really use."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath


def _cgroup_folders(controller: str, root: Path) -> Iterator[Path]:
    """This process's control groups and their ancestors, any of which may set the limit."""
    for line in _words(root / "proc/self/cgroup", "\n"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            group = PurePosixPath(path).relative_to("/")
            yield from (mount / part for part in (group, *group.parents))


def _words(path: Path, separator: str | None = None) -> list[str]:
    try:
        return [word for word in path.read_text().split(separator) if word]
    except OSError:
        return []


def usable_cores(root: Path = Path("/")) -> int:
    """The cores in the affinity mask, or fewer under a CPU quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for folder in _cgroup_folders("cpu", root):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match [word for name in files for word in _words(folder / name)]:
            case [quota, period] if quota.isdigit():
                # Rounded down: threads that outrun the quota are all frozen until the next period.
                cores = min(cores, max(1, math.floor(int(quota) / int(period))))
    return cores


@cache
def usable_memory(root: Path = Path("/")) -> int:
    """Bytes of physical memory, or fewer under a memory limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroup_folders("memory", root):
        words = (*_words(folder / "memory.max"), *_words(folder / "memory.limit_in_bytes"))
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)
