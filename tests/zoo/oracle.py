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


def assert_agreement(results, answers, tolerance: float) -> None:
    """Each holds the outputs of several runs. Integers must be equal."""
    for actual, expected in zip(results, answers, strict=True):
        assert list(actual) == list(expected)
        for output, wanted in expected.items():
            got = actual[output]
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), output
            if wanted.dtype.kind == "f":
                assert relative_error(got, wanted) < tolerance, output
            else:
                np.testing.assert_array_equal(got, wanted, output)
    # Against a flat answer, an engine that computes nothing would pass.
    firsts = [next(iter(expected.values())).ravel() for expected in answers]
    assert np.ptp(np.concatenate(firsts)) > 0.1
