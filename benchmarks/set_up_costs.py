"""Measures what is paid once: start-up, a new shape, more interpreters and a large build.

python -m benchmarks.set_up_costs
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnx import compose, helper

import plait
from benchmarks.cases import random_tokens
from benchmarks.timing import print_table, seconds_of
from tests.server.process import serve
from tests.zoo.models import ZOO

SOURCE = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
Rows = Iterator[tuple[str, str]]


def first_answer(cache: str) -> tuple[float, int]:
    """Seconds from the start of a server process, and how many kernels it compiled."""
    inputs = [
        {"name": name, "shape": [1, 8], "datatype": "INT64", "data": array.tolist()}
        for name, array in random_tokens(1, 8).items()
    ]
    start = time.perf_counter()
    with serve(SOURCE, env={"PLAIT_CACHE_DIR": cache}) as server:
        server.infer("all-MiniLM-L6-v2", *inputs).raise_for_status()
        return time.perf_counter() - start, int(server.metric("plait_kernel_compiles_total"))


def start_up() -> Rows:
    cold, warm = [], []
    for _ in range(3):
        with TemporaryDirectory() as cache, redirect_stdout(None):
            cold.append(first_answer(cache))
            warm.append(first_answer(cache))
    for label, runs in (("an empty", cold), ("a warm", warm)):
        seconds, compiles = statistics.median_low(runs)
        yield (
            f"Process start to first answer, {label} cache",
            f"{seconds:.2f} s, {compiles} compiles",
        )


def new_shapes() -> Rows:
    interpreter = plait.Interpreter(plait.load(ZOO["minilm"].path()))
    interpreter.run(random_tokens(1, 2))
    compiled, extra = plait.cache_stats()["kernel"].created, []
    for length in range(3, 257, 5):
        run = partial(interpreter.run, random_tokens(1, length))
        first = seconds_of(run)
        extra.append((first - statistics.median(seconds_of(run) for _ in range(3))) * 1e3)
    compiles = plait.cache_stats()["kernel"].created - compiled
    figures = f"median {statistics.median(extra):.2f} ms, worst {max(extra):.2f} ms"
    yield f"Added by each of {len(extra)} new shapes", f"{figures}, {compiles} compiles"


def proportional_mebibytes() -> float:
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def more_interpreters() -> Rows:
    interpreters, levels = [], []
    for _ in range(9):
        interpreters.append(plait.Interpreter(plait.load(ZOO["minilm"].path())))
        interpreters[-1].run(random_tokens(1, 8))
        levels.append(proportional_mebibytes())
    builds, grown = plait.cache_stats()["build"].created, levels[-1] - levels[0]
    yield (
        "Eight more interpreters, each from its own `load`",
        f"{grown:+.1f} MiB, {builds} build in all",
    )


def repeated(model: onnx.ModelProto, copies: int) -> bytes:
    """Copies side by side, each with inputs of its own so that nothing can be merged."""
    graphs = [compose.add_prefix_graph(model.graph, f"copy{n}/") for n in range(copies)]
    for number, graph in enumerate(graphs):
        for dim in (dim for value in graph.input for dim in value.type.tensor_type.shape.dim):
            if dim.dim_param:
                dim.dim_param += str(number)
    fields = ("node", "input", "output", "initializer")
    nodes, *ends = ([item for graph in graphs for item in getattr(graph, f)] for f in fields)
    whole = helper.make_graph(nodes, "repeated", *ends)
    return helper.make_model(whole, opset_imports=model.opset_import).SerializeToString()


def large_builds() -> Rows:
    model = onnx.load(ZOO["piper"].path())
    for copies in (1, 10):
        content = repeated(model, copies)
        start = time.perf_counter()
        program = plait.load(content)
        loaded = time.perf_counter()
        plait.Interpreter(program).describe()
        figures = f"{loaded - start:.1f} s, {time.perf_counter() - loaded:.1f} s"
        yield f"Reading, then building, {len(model.graph.node) * copies:,} nodes of Piper", figures


def main() -> None:
    ZOO["minilm"].path()  # The download is not part of any figure.
    with TemporaryDirectory() as cache:
        plait.set_cache_dir(cache)
        parts = (start_up, more_interpreters, new_shapes, large_builds)
        print_table(["what", "measured"], (row for part in parts for row in part()))


if __name__ == "__main__":
    main()
