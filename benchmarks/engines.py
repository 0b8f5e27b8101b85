"""Each engine as a function from feeds to outputs, at its fastest settings for one caller."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openvino

from tests.zoo.feeds import Feeds
from tests.zoo.oracle import onnxruntime
from tests.zoo.paddle_models import ORACLE, PADDLE
from tests.zoo.sources import process_with

Engine = Callable[[Feeds], object]

_PADDLE_SETTINGS = ("default", "without oneDNN", "oneDNN", "oneDNN and PIR")


def with_onnxruntime(path: Path, threads: int) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return partial(onnxruntime.InferenceSession(path, options).run, None)


def with_openvino(path: Path, threads: int, precision: str = "f32") -> Engine | None:
    """None if it cannot read the model: it lacks `ai.onnx.ml` and Paddle's ragged ops."""
    settings = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads}
    try:
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    except RuntimeError:
        return None
    return partial(request.infer, share_inputs=True, share_outputs=True)


@contextmanager
def paddle_inference(graph: Path, feeds: Feeds, threads: int) -> Iterator[Callable[[], float]]:
    """A function that gives the milliseconds of a burst of runs at Paddle's best setting."""
    with TemporaryDirectory() as scratch:
        np.savez(feeds_file := Path(scratch, "feeds.npz"), **feeds)
        peer = Path(__file__).with_name("peers") / "paddle_inference.py"
        start = process_with(PADDLE, peer, graph, feeds_file, threads)
        start["env"]["PYTHONPATH"] += f":{Path(__file__).parents[1]}:{ORACLE.parent}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(**start, **pipes, text=True) as process:

            def milliseconds(setting: str) -> float:
                print(setting, file=process.stdin, flush=True)
                for line in process.stdout:
                    if line.startswith("milliseconds"):
                        return float(line.split()[1])
                raise RuntimeError(f"Paddle Inference ended at the setting '{setting}'")

            yield partial(milliseconds, min(_PADDLE_SETTINGS, key=milliseconds))
