"""Plait against PyTorch on one GPU, from arrays on the host to arrays on the host.

python -m benchmarks.gpu
"""

from functools import partial

import numpy as np
import torch

import plait
from benchmarks.gpu_model import VOCABULARY, as_onnx, as_torch, make_weights
from benchmarks.timing import median_milliseconds, print_table

_TOLERANCES = {"float32": 2e-4, "tf32": 2e-2}
_CONCURRENT = 32
_BATCH_SIZES = (4, 8, 16, 32)


def request(length: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    ids = random.integers(0, VOCABULARY, (1, length))
    return {"ids": ids, "mask": np.ones_like(ids)}


def on_gpu(feeds):
    return [torch.from_numpy(feeds[name]).cuda() for name in ("ids", "mask")]


def graphed(encode, feeds):
    """Replays a CUDA graph for these shapes, with its inputs staged in pinned memory."""
    inputs, side, graph = on_gpu(feeds), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    pinned = [tensor.cpu().pin_memory() for tensor in inputs]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            encode(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        output = encode(*inputs)

    def run():
        for name, staged, tensor in zip(("ids", "mask"), pinned, inputs, strict=True):
            staged.numpy()[...] = feeds[name]
            tensor.copy_(staged, non_blocking=True)
        graph.replay()
        return output.cpu().numpy()

    return run


def padded(encode, requests, size):
    """Batches of `size`, which waste little since the requests come sorted by length."""
    batches = []
    for first in range(0, len(requests), size):
        batch = requests[first : first + size]
        feeds = {name: np.zeros((len(batch), batch[-1][name].size), np.int64) for name in batch[0]}
        for row, own in enumerate(batch):
            for name, array in own.items():
                feeds[name][row, : array.size] = array[0]
        batches.append(on_gpu(feeds))
    return torch.cat([encode(*batch) for batch in batches]).cpu().numpy()


def submitted(interpreter, requests):
    fetches = [interpreter.submit(feeds) for feeds in requests]
    return np.concatenate([fetch.result()["embedding"] for fetch in fetches])


def timed(contenders, precision):
    """Nothing is timed unless all agree, on a first run and on replays."""
    expected = next(iter(contenders.values()))()
    for name, run in contenders.items():
        for _ in range(4):
            error = np.linalg.norm(run() - expected) / np.linalg.norm(expected)
            if not error < _TOLERANCES[precision]:
                raise SystemExit(f"{name} differs from PyTorch by {error:.1e} in {precision}")
    return median_milliseconds(contenders)


def compare(encode, interpreter, precision):
    """Rows of the table."""

    def row(workload, peer, theirs, ours, target):
        return (
            workload,
            precision,
            f"{ours:.3f}",
            peer,
            f"{theirs:.3f}",
            f"{theirs / ours:.2f}",
            target,
        )

    random = np.random.default_rng(0)
    for length in (16, 128):
        feeds = request(length, random)
        contenders = {
            "eager": lambda feeds=feeds: encode(*on_gpu(feeds)).cpu().numpy(),
            "CUDA graph": graphed(encode, feeds),
            "Plait": lambda feeds=feeds: interpreter.run(feeds)["embedding"],
        }
        times = timed(contenders, precision)
        for peer, target in (("eager", 3), ("CUDA graph", 1)):
            yield row(f"one request of {length} tokens", peer, times[peer], times["Plait"], target)
    lengths = np.sort(random.lognormal(3.2, 0.9, _CONCURRENT).clip(4, 256).astype(int))
    requests = [request(length, random) for length in lengths]
    contenders = {f"batches of {n}": partial(padded, encode, requests, n) for n in _BATCH_SIZES}
    times = timed(contenders | {"Plait": partial(submitted, interpreter, requests)}, precision)
    best = min(contenders, key=times.__getitem__)
    yield row(f"{_CONCURRENT} requests of mixed lengths", best, times[best], times["Plait"], 2)


def all_rows(weights):
    encode, program = as_torch(weights, "cuda"), plait.load(as_onnx(weights))
    for precision in _TOLERANCES:
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        interpreter = plait.Interpreter(program, place="cuda", precision=precision)
        yield from compare(encode, interpreter, precision)


def main() -> None:
    plait.resolve_place("cuda")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    header = "workload", "precision", "Plait, ms", "PyTorch", "its ms", "speed-up", "target"
    with torch.inference_mode():
        print_table(header, all_rows(make_weights()))
    print(plait.device_stats())


if __name__ == "__main__":
    main()
