"""A local Ray cluster that can reach nothing, and that nothing can reach.

Ray listens on every address, and asks cloud metadata addresses where it is unless it finds a
bootstrap file. So it starts only in a network namespace that has just loopback, with its own home.
"""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_BOOTSTRAP = "ray_bootstrap_config.yaml"
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE_BYTES = 80 * 2**20


def run_isolated(*arguments, timeout):
    """Runs Python with these arguments. Every process that it starts ends with it."""
    namespaces = ["--net", "--pid", "--kill-child", "--mount-proc"]
    if os.geteuid():
        namespaces.append("--map-root-user")
    start = ["sh", "-ec", 'ip link set lo up; exec "$@"', "sh", sys.executable, *arguments]
    with TemporaryDirectory(prefix="ray") as home:
        Path(home, _BOOTSTRAP).write_text("provider: {type: local}\n")
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
        # Ray's workers would give way to every other process, the load generator included.
        ours = {"HOME": home, "RAY_TMPDIR": home, "RAY_worker_niceness": "0"}
        return subprocess.run(
            ["unshare", *namespaces, *start],
            env=inherited | _QUIET | ours,
            cwd=Path(__file__).parents[2],
            timeout=timeout,
        ).returncode


def is_isolated():
    return (
        [name for _, name in socket.if_nameindex()] == ["lo"]
        and (Path.home() / _BOOTSTRAP).is_file()
        and _QUIET.items() <= os.environ.items()
    )


@contextmanager
def cluster(*cores, show_logs=True):
    """One node for each count of cores. The first is the head."""
    if not is_isolated():
        raise RuntimeError("Ray may start only under run_isolated")
    import ray
    from ray.cluster_utils import Cluster

    nodes = Cluster()
    try:
        for count in cores:
            nodes.add_node(
                num_cpus=count, include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES
            )
        ray.init(nodes.address, log_to_driver=show_logs)
        yield nodes
    finally:
        ray.shutdown()
        nodes.shutdown()
