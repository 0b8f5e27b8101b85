"""Serves each workload with Plait and its peers, and writes a table and a plot."""

import argparse
import json
import shutil
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.serving import report
from benchmarks.serving.measure import Bench, Result
from benchmarks.serving.servers import ServerError
from benchmarks.serving.settings import CORES, SERVERS
from benchmarks.serving.traffic import Traffic
from benchmarks.serving.workloads import WORKLOADS


def main() -> int:
    options = _parse()
    if not shutil.which("wrk"):
        sys.exit("wrk is needed: apt-get install wrk")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    options.output.mkdir(parents=True, exist_ok=True)
    lines = [
        "# Served throughput and latency\n",
        f"{CORES} cores, shared with wrk. Medians of {options.repeats} x {options.duration} s "
        f"under load and {options.repeats} x 1 s with one client.",
    ]
    measured: dict[str, list[Result]] = {}
    failed = False
    for name in options.workloads:
        workload = WORKLOADS[name]
        print(f"{name}: {workload.description}", file=sys.stderr)
        with TemporaryDirectory() as folder:
            traffic, clients = Traffic(workload, Path(folder)), options.clients or workload.clients
            bench = Bench(
                workload, workload.model(), traffic, clients, options.duration, options.repeats
            )
            measured[name], failures = _measure_all(bench, options.servers)
        reported = [result for result in measured[name] if bench.is_reported(result.clients)]
        lines += [f"\n## {name}: {workload.description}\n", *report.table(reported), *failures]
        failed = failed or bool(failures)

    curves = {name: rs for name, rs in measured.items() if len({r.clients for r in rs}) > 1}
    if curves:
        report.plot(curves, options.output / "serving.png")
        lines.append("\n![Throughput against latency](serving.png)")
    records = {name: list(map(asdict, results)) for name, results in measured.items()}
    (options.output / "serving.json").write_text(json.dumps(records, indent=1))
    (options.output / "serving.md").write_text("\n".join([*lines, ""]))
    print(*lines, sep="\n")
    return int(failed)


def _measure_all(bench: Bench, servers: list[str]) -> tuple[list[Result], list[str]]:
    """A server that fails or answers wrongly gets no figures, and the others go on."""
    results, failures = [], []
    for server in map(SERVERS.__getitem__, servers):
        if not server.settings(bench.workload):
            continue
        print(f"  {server.title}", file=sys.stderr)
        try:
            results += list(bench.measure(server))
        except (ServerError, OSError) as error:
            failures.append(f"\n{server.title} failed: {error}")
            print(f"    failed: {error}", file=sys.stderr)
    return results, failures


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    add("--servers", nargs="+", choices=SERVERS, default=list(SERVERS), help="default: all")
    add("--clients", nargs="+", type=int, metavar="N", help="the loads, with the main one first")
    add("--duration", type=int, default=2, metavar="SECONDS", help="of a run at the main load")
    add("--repeats", type=int, default=3, metavar="N", help="runs, of which the median counts")
    add("--output", type=Path, default=Path("build/benchmarks"), metavar="DIR")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
