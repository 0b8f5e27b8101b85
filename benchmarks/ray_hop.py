"""What Ray Serve's hop costs: the same requests to `plait serve`, and to one replica on all cores.

    python -m benchmarks.ray_hop

Needs wrk and the `ray` and `bench` extras. Both servers run in a private network namespace.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.serving.servers import MODEL_ROUTE
from benchmarks.serving.traffic import Traffic
from benchmarks.serving.workloads import WORKLOADS
from benchmarks.timing import print_table, shown
from tests.deploy.ray_cluster import cluster, is_isolated, run_isolated
from tests.server.process import serve as plait_serve

_WORKLOADS = ("tiny", "queries")
_CLIENTS, _SECONDS = 32, 3
_RAY_PORT = 8000
_NAME = MODEL_ROUTE.rpartition("/")[2]


def _figures(traffic: Traffic, port: int) -> list[str]:
    traffic.check(port)
    traffic.drive(port, _CLIENTS, 1)
    alone, crowd = traffic.drive(port, 1, 1), traffic.drive(port, _CLIENTS, _SECONDS)
    return [shown(alone.p50_ms), f"{crowd.per_second:,.0f}", shown(crowd.p99_ms)]


def _rows(models: Mapping[str, Path], scratch: Path) -> Iterator[list[str]]:
    from ray import serve

    from plait_server.ray_serve import app

    cache, traffic = scratch / "cache", {}
    for name, model in models.items():
        (scratch / name).mkdir()
        workload = replace(WORKLOADS[name], model=lambda model=model: model)
        traffic[name] = Traffic(workload, scratch / name)
        with plait_serve(f"{_NAME}={model}", "--cache-dir", cache) as server:
            yield [name, "plait serve", *_figures(traffic[name], server.http.base_url.port)]

    cores = len(os.sched_getaffinity(0))
    with cluster(1, show_logs=False):
        serve.start(logging_config={"log_level": "WARNING", "enable_access_log": False})
        for name, model in models.items():
            # The node has room for just one replica, which is given every core.
            arguments = {"sources": f"{_NAME}={model}", "cache_dir": cache, "threads": cores}
            serve.run(app(arguments))
            yield [name, "Ray Serve", *_figures(traffic[name], _RAY_PORT)]


def main() -> int:
    if not is_isolated():  # the models are fetched while there is a network
        paths = (WORKLOADS[name].model() for name in _WORKLOADS)
        return run_isolated("-m", "benchmarks.ray_hop", *paths, timeout=600)
    models = dict(zip(_WORKLOADS, map(Path, sys.argv[1:]), strict=True))
    with TemporaryDirectory() as scratch, redirect_stdout(None):
        rows = sorted(_rows(models, Path(scratch)), key=lambda row: row[0])
    crowd = f"{_CLIENTS} clients"
    print_table(["workload", "server", "alone, ms", f"{crowd}, per second", "p99, ms"], rows)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
