"""Runs a model in Paddle Inference. Like all of this folder, it needs Paddle and not Plait.

python oracle.py GRAPH_FILE FEEDS.npz OUTPUTS.npz

The arrays of both files are named RUN/TENSOR, with offsets in companions as Plait has them.
"""

import sys
from pathlib import Path

import numpy as np
from paddle import inference
from runs import load_runs, save_runs


def configuration(graph):
    paths = (graph, graph.with_suffix(".pdiparams")) if graph.suffix else (graph.parent,)
    config = inference.Config(*map(str, paths))
    config.disable_gpu()
    config.disable_glog_info()
    return config


def plain_predictor(graph):
    """Runs the ops as they are written."""
    config = configuration(graph)
    config.switch_ir_optim(False)
    if hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    return inference.create_predictor(config)


def predict(predictor, feeds):
    for name in predictor.get_input_names():
        handle, levels = predictor.get_input_handle(name), []
        handle.copy_from_cpu(np.array(feeds[name], order="C"))
        while (name := f"{name}.lod") in feeds:
            levels.insert(0, feeds[name].tolist())
        if levels:
            handle.set_lod(levels)
    predictor.run()
    outputs = {}
    for name in predictor.get_output_names():
        handle = predictor.get_output_handle(name)
        outputs[name] = handle.copy_to_cpu()
        for depth, offsets in enumerate(reversed(handle.lod()), 1):
            outputs[name + ".lod" * depth] = np.array(offsets, np.int64)
    return outputs


if __name__ == "__main__":
    graph, feeds_file, outputs_file = map(Path, sys.argv[1:])
    predictor = plain_predictor(graph)
    save_runs(outputs_file, [predict(predictor, feeds) for feeds in load_runs(feeds_file)])
