"""Writes the fixtures with real Paddle: each program, its feeds, and Paddle Inference's answers.

Run it once with paddlepaddle==2.6.2, for the legacy dialect, and once with 3.3.1, for PIR:

    python tests/paddle/making/make.py [PROGRAM ...]
"""

import sys
import tarfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import families  # noqa: F401 (these register their programs)
import general  # noqa: F401
import kit
import numpy as np
import paddle
import sequences  # noqa: F401
import vision  # noqa: F401
from oracle import plain_predictor, predict
from runs import save_runs

FOLDER = Path(__file__).parents[1] / "fixtures" / ("pir" if kit.IS_PIR else "legacy")


def flattened(results):
    flat = {}
    for label, result in results.items():
        many = isinstance(result, list | tuple)
        flat |= {f"{label} {n}": y for n, y in enumerate(result)} if many else {label: result}
    return flat


def export_static(prefix, build, feeds):
    """Returns the label of each output."""
    paddle.enable_static()
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup), paddle.utils.unique_name.guard():
        inputs = {
            name: paddle.static.data(name, feed.shape, feed.dtype, feed.levels)
            for name, feed in feeds.items()
        }
        outputs = flattened(build(**inputs))
        if not main.global_block().all_parameters():  # Paddle Inference insists on one.
            outputs["a weight"] = kit.weight(1) + 1
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        ends = [*inputs.values()], [*outputs.values()]
        # Clipping would take outputs from the ragged ops that Paddle then misses.
        clip = not any(feed.levels for feed in feeds.values())
        save = paddle.static.save_inference_model
        save(str(prefix), *ends, executor, program=main, clip_extra=clip)
    return list(outputs)


def export_layer(prefix, layer_class, feeds):
    paddle.disable_static()
    layer = layer_class()
    layer.eval()
    specs = [paddle.static.InputSpec(feed.shape, feed.dtype, name) for name, feed in feeds.items()]
    paddle.jit.save(layer, str(prefix), specs)
    Path(f"{prefix}.pdiparams.info").unlink(missing_ok=True)
    return layer.labels


def without_call_stacks(content):
    """They hold paths of the machine that made the file."""
    description = paddle.base.core.ProgramDesc(content)
    for block in map(description.block, range(description.num_blocks())):
        for operation in map(block.op, range(block.op_size())):
            if operation.has_attr("op_callstack"):
                operation.remove_attr("op_callstack")
    description.flush()
    return description.serialize_to_string()


def feeds_of(feeds, run):
    arrays = {name: feed.runs[run] for name, feed in feeds.items()}
    for name, feed in feeds.items():
        for depth, offsets in enumerate(feed.lods[run] if feed.lods else (), 1):
            arrays[name + ".lod" * depth] = np.array(offsets, np.int64)
    return arrays


def make(name, folder):
    build, feeds = kit.PROGRAMS[name]
    kit.random = np.random.default_rng(zlib.crc32(name.encode()))
    paddle.seed(0)
    export = export_layer if isinstance(build, type) else export_static
    labels = export(folder / "model", build, feeds)
    graph = folder / ("model.json" if kit.IS_PIR else "model.pdmodel")
    if not kit.IS_PIR:
        graph.write_bytes(without_call_stacks(graph.read_bytes()))
    predictor = plain_predictor(graph)
    runs = [feeds_of(feeds, run) for run in range(len(next(iter(feeds.values())).runs))]
    save_runs(folder / "feeds.npz", runs)
    save_runs(folder / "outputs.npz", [predict(predictor, run) for run in runs])
    names = zip(predictor.get_output_names(), labels, strict=True)
    (folder / "labels.txt").write_text("".join(f"{output}\t{label}\n" for output, label in names))


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def pack(name):
    FOLDER.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        make(name, Path(scratch))
        with tarfile.open(FOLDER / f"{name}.tar.xz", "w:xz") as archive:
            for file in sorted(Path(scratch).iterdir()):
                archive.add(file, file.name, filter=anonymous)


if __name__ == "__main__":
    for name in sys.argv[1:] or kit.PROGRAMS:
        pack(name)
