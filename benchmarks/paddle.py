"""Times Plait on Paddle files, beside Plait on their ONNX twins and Paddle Inference.

python -m benchmarks.paddle [MODEL ...] [--threads N ...]
"""

import argparse
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import plait
from benchmarks.timing import median_milliseconds, print_table
from tests.zoo.feeds import Feeds
from tests.zoo.models import ZOO
from tests.zoo.oracle import relative_error
from tests.zoo.paddle_models import PADDLE, PADDLE_ZOO
from tests.zoo.sources import process_with

TWINS = [name for name in PADDLE_ZOO if name in ZOO]
SETTINGS = ("default", "without oneDNN", "oneDNN", "oneDNN and PIR")


@contextmanager
def paddle_inference(graph: Path, feeds: Feeds, threads: int) -> Iterator[Callable[[str], float]]:
    """A function that times one of `SETTINGS`."""
    with TemporaryDirectory() as scratch:
        np.savez(feeds_file := Path(scratch, "feeds.npz"), **feeds)
        peer = Path(__file__).with_name("peers") / "paddle_inference.py"
        start = process_with(PADDLE, peer, graph, feeds_file, threads)
        start["env"]["PYTHONPATH"] += f":{Path(__file__).parents[1]}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(**start, **pipes, text=True) as process:

            def milliseconds(setting: str) -> float:
                print(setting, file=process.stdin, flush=True)
                for line in process.stdout:
                    if line.startswith("milliseconds"):
                        return float(line.split()[1])
                raise RuntimeError(f"Paddle Inference ended at the setting '{setting}'")

            yield milliseconds


def row(name: str, threads: int, rounds: int) -> list[object]:
    graph, feeds = plait.find_model_file(PADDLE_ZOO[name].path()), ZOO[name].feeds()[0]
    ours = {
        label: partial(plait.Interpreter(plait.load(path), threads).run, feeds)
        for label, path in (("Paddle file", graph), ("ONNX twin", ZOO[name].path()))
    }
    error = relative_error(*(next(iter(run().values())) for run in ours.values()))
    assert error < ZOO[name].tolerance, f"the twins of {name} differ by {error}"
    samples = defaultdict(list)
    with paddle_inference(graph, feeds, threads) as milliseconds:
        for _ in range(rounds):
            times = median_milliseconds(ours, rounds=1)
            for label, time in (times | {s: milliseconds(s) for s in SETTINGS}).items():
                samples[label].append(time)
    times = {label: statistics.median(values) for label, values in samples.items()}
    best = min(SETTINGS, key=times.get)
    return [
        *(name, "x".join(map(str, feeds["x"].shape)), threads),
        *(f"{times[label]:.3g}" for label in ours),
        f"{times['Paddle file'] / times['ONNX twin']:.2f}",
        f"{times['default']:.3g}",
        f"{times[best]:.3g} ({best})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=TWINS, help=", ".join(TWINS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    ours = ["Plait ms, Paddle file", "Plait ms, ONNX twin", "ratio"]
    print_table(
        ["model", "input", "threads", *ours, "Paddle Inference, default", "at its best"],
        (row(name, n, options.rounds) for name in options.models for n in options.threads),
    )


if __name__ == "__main__":
    main()
