import os
import subprocess
import sys

import pytest

from plait.runtime.machine import usable_cores, usable_memory

V1_CPU = {
    "proc/self/cgroup": "2:cpu,cpuacct:/job\n",
    "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100",
}
V2 = {"proc/self/cgroup": "0::/pod/box\n"}


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        (V2 | {"sys/fs/cgroup/pod/box/cpu.max": "max 100000\n"}, 16),
        (V2 | {"sys/fs/cgroup/pod/box/cpu.max": "350000 100000\n"}, 3),
        (V2 | {"sys/fs/cgroup/pod/cpu.max": "50000 100000\n"}, 1),
        (V2 | {"sys/fs/cgroup/cpu.max": "6400000 100000\n"}, 16),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "200000 100000\n"}, 2),
        (V1_CPU | {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "400\n"}, 4),
        (V1_CPU | {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "-1\n"}, 16),
    ],
)
def test_cores_follow_the_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    assert usable_cores(machine(tmp_path, files)) == cores


@pytest.mark.parametrize(
    "files",
    [
        V2 | {"sys/fs/cgroup/pod/memory.max": "4096\n", "sys/fs/cgroup/pod/box/memory.max": "max"},
        {"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "4096"},
    ],
)
def test_memory_follows_the_limit(tmp_path, files):
    assert usable_memory(machine(tmp_path, files)) == 4096


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity masks here")
def test_default_threads_follow_the_affinity_mask():
    script = (
        "import os, plait; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "print(plait.Interpreter(plait.load('models/digits')).threads)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"
