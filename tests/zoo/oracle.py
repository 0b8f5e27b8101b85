"""onnxruntime, the engine whose answers ours are compared with."""

import importlib
import os

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
onnxruntime = importlib.import_module("onnxruntime")


def reference_session(model):
    """Runs a path or bytes as written, with no fusions of onnxruntime's own."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def reference_outputs(session, feeds) -> dict[str, np.ndarray]:
    """By name. A ZipMap's list of dicts becomes the matrix that Plait serves."""
    return {
        spec.name: np.array([list(row.values()) for row in output], np.float32)
        if spec.type.startswith("seq(map")
        else output
        for spec, output in zip(session.get_outputs(), session.run(None, feeds), strict=True)
    }


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """In the L2 norm."""
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
