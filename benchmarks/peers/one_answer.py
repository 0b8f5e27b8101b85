"""Answers one request with one engine, and imports no other. `first_answers` starts it.

python one_answer.py plait|onnxruntime MODEL FEEDS.npz

It prints the monotonic clock at the answer, and the resident MiB above those of the imports.
"""

import importlib
import sys
import time

import numpy as np
import psutil


def main() -> None:
    name, model, feeds_file = sys.argv[1:]
    engine, feeds = importlib.import_module(name), dict(np.load(feeds_file))
    imported = psutil.Process().memory_info().rss
    if name == "plait":
        runner = engine.Interpreter(engine.load(model), place="cpu")
        runner.run(feeds)
    else:
        runner = engine.InferenceSession(model)
        runner.run(None, feeds)
    print(time.monotonic(), (psutil.Process().memory_info().rss - imported) / 2**20)


if __name__ == "__main__":
    main()
