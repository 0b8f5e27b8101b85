"""Each model's first answer in a new process, and the memory that it then holds.

python -m benchmarks.first_answers [MODEL ...]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.cases import CASES, Case
from benchmarks.timing import print_table, shown

_PROCESS = Path(__file__).with_name("peers") / "one_answer.py"


def one_answer(engine: str, model: Path, folder: str) -> tuple[float, float]:
    """Seconds from the start of the process, and MiB above what its imports took."""
    command = [sys.executable, _PROCESS, engine, model, Path(folder, "feeds.npz")]
    environment = os.environ | {"PLAIT_CACHE_DIR": folder, "ORT_DISABLE_TELEMETRY": "1"}
    start = time.monotonic()
    report = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    answered, mebibytes = map(float, report.split())
    return answered - start, mebibytes


def row(case: Case) -> list[object]:
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "feeds.npz"), **next(iter(case.inputs().values())))
        (cold, _), warm = (one_answer("plait", case.path, folder) for _ in range(2))
        theirs = one_answer("onnxruntime", case.onnx, folder) if case.onnx else (None, None)
    return [case.name, *map(shown, (cold, warm[0], theirs[0], warm[1], theirs[1]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help=", ".join(CASES))
    seconds = ["empty cache, s", "warm cache, s", "onnxruntime, s"]
    header = ["model", *seconds, "warm cache, MiB", "onnxruntime, MiB"]
    print_table(header, (row(CASES[name]) for name in parser.parse_args().models))


if __name__ == "__main__":
    main()
