"""ONNX's node cases, and how each one fares."""

import pickle
import re
import warnings
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import plait
from plait.errors import PlaitError
from plait.formats import open_model
from plait.formats.onnx.draft import upgrades_for
from plait.ops import OPS
from plait.ops.numeric import is_float
from tests.ops.typed import run_typed

CACHE = Path(__file__).parents[2] / ".pytest_cache" / f"onnx-{onnx.__version__}-node-cases.pickle"

OWN, BODY, BORROWED = "on our own definitions", "through function bodies", "borrowed"
RANDOM = "random, so only dtype and shape are compared"
REFUSED = "refused"
ROUNDED = "off by rounding, beyond the case's tolerance"

# These do not count as passing, and must still be right to two epsilons.
ROUNDING = {
    r"test_attention_4d_causal_fp16_expanded": "float16 steps accumulate in float32 here",
}


@dataclass(frozen=True)
class Case:
    name: str
    model: bytes
    data_sets: list
    rtol: float
    atol: float


@cache
def node_cases():
    """Generating them takes longer than running them, so they are kept on disk."""
    if not CACHE.exists():
        from onnx.backend.test.loader import load_model_tests

        with warnings.catch_warnings(action="ignore"):
            generated = load_model_tests(kind="node")
        rows = [
            (c.name, c.model.SerializeToString(), _plain(c.data_sets), c.rtol, c.atol)
            for c in generated
        ]
        CACHE.parent.mkdir(exist_ok=True)
        partial = CACHE.with_suffix(".partial")
        partial.write_bytes(pickle.dumps(rows))
        partial.replace(CACHE)
    return [Case(*row) for row in pickle.loads(CACHE.read_bytes())]


def _plain(data):
    if isinstance(data, list | tuple):
        return [_plain(item) for item in data]
    if data is None:
        return None
    array = numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)
    return array.astype(object) if array.dtype.kind == "U" else array


def through_interpreter(case, inputs):
    program = plait.load(case.model)
    feeds = {spec.name: x for spec, x in zip(program.inputs, inputs, strict=True)}
    outputs = plait.Interpreter(program, threads=1).run(feeds)
    return [outputs[spec.name] for spec in program.outputs]


def through_type_rules(case, inputs, dynamic):
    return run_typed(open_model(case.model).read()[0].graph, inputs, dynamic)


def outcome(case, run):
    """How the case passed, or why it was refused. A wrong answer raises `AssertionError`."""
    model = onnx.ModelProto.FromString(case.model)
    unseeded = any(n.op_type in ("Bernoulli", "RandomUniformLike") for n in model.graph.node)
    try:
        ops = {node.op for node in open_model(case.model).read()[0].graph.walk()}
        for inputs, expected in case.data_sets:
            _compare(run(case, inputs), expected, case, values=not unseeded)
    except PlaitError as error:
        return REFUSED, " ".join(str(error).split())
    except AssertionError:
        reasons = [why for pattern, why in ROUNDING.items() if re.fullmatch(pattern, case.name)]
        if not reasons:
            raise
        for inputs, expected in case.data_sets:
            loose = replace(case, atol=2 * float(np.finfo(expected[0].dtype).eps))
            _compare(run(case, inputs), expected, loose, values=True)
        return ROUNDED, reasons[0]
    if unseeded:
        return RANDOM, ""
    if "Borrowed" in ops:
        return BORROWED, ""
    return OWN if all(map(_is_ours, model.graph.node)) else BODY, ""


def _is_ours(node):
    return node.op_type in OPS or bool(upgrades_for(node.domain, node.op_type, 1))


def _compare(actual, expected, case, values):
    if not isinstance(expected, np.ndarray):
        assert type(actual) is type(expected)
        for pair in zip(actual or (), expected or (), strict=True):
            _compare(*pair, case, values)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if values and is_float(expected.dtype):
        # ONNX's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        wide = [x.astype(np.float64) for x in (actual, expected)]
        np.testing.assert_allclose(*wide, rtol=rtol, atol=case.atol)
    elif values:
        assert actual.tolist() == expected.tolist()
