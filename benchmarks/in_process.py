"""Times `Interpreter.run` beside onnxruntime and OpenVINO, in float32.

python -m benchmarks.in_process [MODEL ...] [--threads N ...]
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import openvino

import plait
from benchmarks.timing import median_milliseconds, print_table
from tests.zoo.feeds import Feeds
from tests.zoo.models import ZOO
from tests.zoo.oracle import onnxruntime, reference_outputs, relative_error

PEERS = ("onnxruntime", "OpenVINO")


def random_tokens(batch: int, length: int) -> Feeds:
    ids = np.random.default_rng(length).integers(0, 30522, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}


def engines(path: Path, threads: int) -> dict[str, Callable[[Feeds], object]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options)
    found = {
        "Plait": plait.Interpreter(plait.load(path), threads).run,
        "onnxruntime": partial(session.run, None),
        "reference": partial(reference_outputs, session),
    }
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    try:
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    except RuntimeError:
        return found  # OpenVINO lacks some operators, such as those of ai.onnx.ml.
    return found | {"OpenVINO": partial(request.infer, share_inputs=True, share_outputs=True)}


def rows(name: str, threads: int, rounds: int) -> Iterator[list[object]]:
    runners = engines(ZOO[name].path(), threads)
    reference = runners.pop("reference")
    requests = ZOO[name].feeds()
    if name == "minilm":
        requests = [random_tokens(1, length) for length in (8, 64, 256)]
    for feeds in requests if name == "minilm" else (requests[0], requests[-1]):
        actual, expected = runners["Plait"](feeds), reference(feeds)
        error = max(
            relative_error(actual[n], y) for n, y in expected.items() if y.dtype.kind == "f"
        )
        assert error < ZOO[name].tolerance, f"{name} is off by {error}"
        times = median_milliseconds({n: partial(run, feeds) for n, run in runners.items()}, rounds)
        shape = "x".join(map(str, next(iter(feeds.values())).shape))
        shown = [f"{times[n]:.3g}" if n in times else "" for n in ("Plait", *PEERS)]
        ratio = min(times[peer] for peer in PEERS if peer in times) / times["Plait"]
        yield [name, shape, threads, *shown, f"{ratio:.2f}x", f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["minilm"], help=", ".join(ZOO))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    cases = ((name, threads) for name in options.models for threads in options.threads)
    print_table(
        ["model", "input", "threads", "Plait ms", *PEERS, "against the faster peer", "error"],
        (row for case in cases for row in rows(*case, options.rounds)),
    )


if __name__ == "__main__":
    main()
