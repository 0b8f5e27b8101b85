"""`python -m benchmarks.soak [--minutes 10]`. Needs wrk and the `bench` extra."""

import argparse
import itertools
import random
import sys
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from benchmarks.serving.servers import Launch, Running, Setting, started
from benchmarks.serving.workloads import WORKLOADS
from benchmarks.soak.exchanges import BAD_REQUEST, Exchange, bad_exchanges, good_exchanges
from benchmarks.soak.load import Spell, drive, overload

# Each model's workload, its distinct requests, and how many of the mix are for it.
# `started` waits for a model named "model".
_MODELS = {"model": ("mixed", 256, 512), "tiny": ("tiny", 256, 256), "ocr": ("ocr", 8, 32)}
_QUEUE_SIZE = 64
_CLIENTS = 32
_INTENDED = {*_MODELS, BAD_REQUEST, "queue full"}
_LEAST_THROUGHPUT = 0.9
_MOST_GROWTH = 1.1


def _launch(_: Path, port: int, folder: Path) -> Launch:
    sources = [f"{name}={WORKLOADS[key].model()}" for name, (key, *_) in _MODELS.items()]
    options = ["--port", port, "--allow-control", "--max-queue-size", _QUEUE_SIZE]
    command = [sys.executable, "-m", "plait_server", "serve", *sources, *options]
    return command, {"PLAIT_CACHE_DIR": folder}


def _soak(server: Running, seconds: int) -> bool:
    brief = min(max(seconds // 30, 1), 20)
    mix: list[Exchange] = []
    bad: list[Exchange] = []
    alone = {}
    for name, (key, distinct, share) in _MODELS.items():
        exchanges = list(good_exchanges(server.port, name, WORKLOADS[key], distinct))
        alone[name] = drive(server, exchanges, _CLIENTS, brief).rate(name)
        mix += itertools.islice(itertools.cycle(exchanges), share)
        bad += bad_exchanges(server.port, name, WORKLOADS[key])
    random.Random(0).shuffle(mix)
    capacity = drive(server, mix, _CLIENTS, 2 * brief)

    rate = 2 * capacity.rate() * (1 + len(bad) / len(mix))
    mix += bad
    random.Random(0).shuffle(mix)
    # More clients than all the queues hold, so that some are always free to keep up the rate.
    clients = _QUEUE_SIZE * (len(_MODELS) + 1)
    warm_up, run = (
        overload(server, mix, list(_MODELS), clients, length, rate)
        for length in (3 * brief, seconds)
    )
    return _report(alone, capacity, warm_up, run)


def _report(alone: Mapping[str, float], capacity: Spell, warm_up: Spell, run: Spell) -> bool:
    def work(spell: Spell) -> float:
        """Overload sheds dear requests before cheap ones, so a plain count would flatter it."""
        return sum(spell.rate(name) / rate for name, rate in alone.items())

    print(f"{'successes per second':<22}{'alone':>10}{'capacity':>10}{'overload':>10}")
    for name, (key, *_) in _MODELS.items():
        print(
            f"  {key:<20}{alone[name]:>10,.0f}{capacity.rate(name):>10,.0f}{run.rate(name):>10,.0f}"
        )
    throughput = work(run) / work(capacity)
    print(f"offered: {run.rate():,.0f}/s for {run.seconds:.0f} s, ", end="")
    print(f"{run.rate() / capacity.rate():.2f} times capacity")
    print(f"successful throughput, each request weighted by its cost: {throughput:.0%} of capacity")

    cores = (spell.cpu_seconds / spell.seconds for spell in (capacity, run))
    print("cores that the server had: {:.2f} at capacity, {:.2f} in overload".format(*cores))

    counts = capacity.counts + warm_up.counts + run.counts
    failures = {label: count for label, count in counts.items() if label not in _INTENDED}
    print(f"intended: {counts['queue full']:,} 503s, {counts[BAD_REQUEST]:,} 400s")
    print(f"other failures and wrong answers: {failures or 'none'}")
    print(", ".join(f"{count:,} {event}" for event, count in sorted(run.events.items())))
    waits = [seconds * 1e3 for seconds in run.probe_seconds]
    print(f"health and metrics: median {median(waits):.0f} ms, worst {max(waits):.0f} ms")

    warm, end = (median(spell.resident_bytes[-15:]) / 1e6 for spell in (warm_up, run))
    peak = max(run.resident_bytes) / 1e6
    print(f"memory: {warm:,.0f} MB after warm-up, {end:,.0f} MB at the end, {peak:,.0f} MB at most")
    return not failures and throughput >= _LEAST_THROUGHPUT and end <= warm * _MOST_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak")
    parser.add_argument("--minutes", type=float, default=10, help="how long the overload lasts")
    seconds = max(1, round(parser.parse_args().minutes * 60))
    with started(Setting("plait", _launch), Path()) as server:
        passed = _soak(server, seconds)
    print("passed" if passed else "FAILED")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
