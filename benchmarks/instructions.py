"""Times bfloat16 beside the peers, and code compiled for AVX2 beside this processor's own.

python -m benchmarks.instructions
"""

from collections.abc import Iterator
from functools import partial

import plait
from benchmarks import engines
from benchmarks.cases import CASES, random_tokens
from benchmarks.timing import median_milliseconds, print_table, shown
from tests.kernels.targets import AVX2, HOST, interpreter_for
from tests.zoo.oracle import relative_error

_ROUNDS = 3


def bfloat16_rows() -> Iterator[list[object]]:
    runs = {
        "minilm": ("1x128", random_tokens(1, 128)),
        "resnet50": next(iter(CASES["resnet50"].inputs().items())),
    }
    for name, (label, feeds) in runs.items():
        path = CASES[name].path
        for threads in (1, 2):
            runners = [
                plait.Interpreter(plait.load(path), threads, "cpu", precision="bfloat16").run,
                engines.with_openvino(path, threads, "bf16"),
                engines.with_onnxruntime(path, threads),
            ]
            ours, theirs, (exact, *_) = (run(feeds) for run in runners)
            errors = (relative_error(next(iter(y.values())), exact) for y in (ours, theirs))
            times = median_milliseconds({n: partial(run, feeds) for n, run in enumerate(runners)})
            ratio = f"{times[2] / times[0]:.2f}x"
            figures = map(shown, times.values())
            yield [name, label, threads, *figures, ratio, *(f"{e:.0e}" for e in errors)]


def avx2_rows() -> Iterator[list[object]]:
    for name, case in CASES.items():
        program = plait.load(case.path)
        interpreters = {target: interpreter_for(program, target, 1) for target in (HOST, AVX2)}
        ratios = []
        for feeds in case.inputs().values():
            runs = {target: partial(each.run, feeds) for target, each in interpreters.items()}
            times = median_milliseconds(runs, _ROUNDS)
            ratios.append(f"{times[AVX2] / times[HOST]:.2f}")
        yield [name, *ratios]


def main() -> None:
    if HOST.has("avx512bf16"):
        timed = ["Plait", "OpenVINO, bfloat16", "onnxruntime, float32", "to onnxruntime"]
        errors = ["Plait's error", "OpenVINO's"]
        print_table(["model", "input", "threads", *timed, *errors], bfloat16_rows())
    if HOST.has("avx512f"):
        print_table(["model", "small input", "large input"], avx2_rows())


if __name__ == "__main__":
    main()
