"""Times `Interpreter.run` beside onnxruntime, OpenVINO and Paddle Inference, in float32.

python -m benchmarks.in_process [MODEL ...] [--threads N ...]
"""

import argparse
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import plait
from benchmarks import engines, limit
from benchmarks.cases import CASES, Case
from benchmarks.timing import burst_milliseconds, in_turns, print_table, shown
from tests.zoo.feeds import Feeds
from tests.zoo.oracle import reference_outputs, reference_session, relative_error
from tests.zoo.paddle_models import paddle_outputs

PEERS = ("onnxruntime", "OpenVINO", "Paddle")


def check(case: Case, interpreter: plait.Interpreter, feeds: Feeds) -> None:
    if case.onnx:
        expected = reference_outputs(reference_session(case.onnx), feeds)
    else:
        (expected,) = paddle_outputs(case.paddle, [feeds])
    for name, actual in interpreter.run(feeds).items():
        error = relative_error(actual, expected[name]) if expected[name].any() else actual.any()
        assert error < case.tolerance, f"'{name}' of {case.name} is off by {error}"


def measure(case: Case, threads: int, rounds: int) -> Iterator[tuple[str, dict[str, float]]]:
    """For each input, its label and each engine's milliseconds."""
    program = plait.load(case.path)
    interpreter = plait.Interpreter(program, threads, "cpu")
    runners = {
        "Plait": interpreter.run,
        "onnxruntime": case.onnx and engines.with_onnxruntime(case.onnx, threads),
        "OpenVINO": engines.with_openvino(case.path, threads),
    }
    for label, feeds in case.inputs().items():
        check(case, interpreter, feeds)
        timers = {
            name: partial(burst_milliseconds, partial(run, feeds))
            for name, run in runners.items()
            if run
        }
        with ExitStack() as stack:
            if case.paddle:
                paddle = engines.paddle_inference(case.paddle, feeds, threads)
                timers["Paddle"] = stack.enter_context(paddle)
            times = in_turns(timers, rounds)
        rate = limit.multiply_adds_per_millisecond() * threads
        yield label, times | {"limit": limit.multiply_adds(program, feeds) / rate or None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    columns, ratios = ("limit", "Plait", *PEERS), []

    def rows() -> Iterator[list[object]]:
        for name in options.models:
            for threads in options.threads:
                for label, times in measure(CASES[name], threads, options.rounds):
                    best = min(times[peer] for peer in PEERS if peer in times)
                    ratios.append(best / times["Plait"])
                    figures = (shown(times.get(column)) for column in columns)
                    yield [name, label, threads, *figures, f"{ratios[-1]:.2f}x"]

    print_table(["model", "input", "threads", *columns, "to the fastest peer"], rows())
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x.")


if __name__ == "__main__":
    main()
