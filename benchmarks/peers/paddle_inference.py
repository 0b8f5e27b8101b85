"""Times Paddle Inference, in Paddle's own environment, whenever `benchmarks.engines` asks.

python paddle_inference.py GRAPH_FILE FEEDS.npz THREADS

Each line of input names a setting, and is answered with the median milliseconds of a short burst.
"""

import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from oracle import configuration, predict
from paddle import inference

from benchmarks.timing import burst_milliseconds


@cache
def predictor(graph: Path, setting: str, threads: int) -> inference.Predictor:
    config = configuration(graph)
    config.set_cpu_math_library_num_threads(threads)
    if "without oneDNN" in setting:
        config.disable_mkldnn()
    elif "oneDNN" in setting:
        config.enable_mkldnn()
    if "PIR" in setting:
        config.enable_new_ir()
        config.enable_new_executor()
        config.set_optimization_level(3)
    return inference.create_predictor(config)


def main() -> None:
    graph, feeds_file, threads = sys.argv[1:]
    feeds = dict(np.load(feeds_file))
    for line in sys.stdin:
        try:
            run = partial(predict, predictor(Path(graph), line.strip(), int(threads)), feeds)
            milliseconds = burst_milliseconds(run)
        except (RuntimeError, ValueError, NotImplementedError):
            milliseconds = float("inf")  # Not every setting runs every model.
        print("milliseconds", milliseconds, flush=True)


if __name__ == "__main__":
    main()
