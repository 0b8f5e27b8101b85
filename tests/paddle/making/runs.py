"""Keeps the tensors of several runs in one file, which Paddle's environment and ours both read."""

import numpy as np


def save_runs(path, runs):
    arrays = {f"{n}/{name}": array for n, run in enumerate(runs) for name, array in run.items()}
    np.savez(path, **arrays)


def load_runs(path):
    runs = {}
    with np.load(path) as arrays:
        for key, array in arrays.items():
            run, _, name = key.partition("/")
            runs.setdefault(run, {})[name] = array
    return list(runs.values())
