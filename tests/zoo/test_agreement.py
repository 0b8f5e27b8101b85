"""Real models give onnxruntime's answers, at several shapes."""

import numpy as np
import pytest

import plait
from tests.zoo.oracle import reference_outputs, reference_session, relative_error

pytestmark = pytest.mark.zoo
models = pytest.importorskip("tests.zoo.models", reason="needs the zoo extra")


@pytest.mark.parametrize("name", models.ZOO)
def test_model_agrees_with_onnxruntime(name):
    model = models.ZOO[name]
    session = reference_session(model.path())
    interpreter = plait.Interpreter(plait.load(model.path()))
    answers = []
    for feeds in model.feeds():
        expected = reference_outputs(session, feeds)
        actual = interpreter.run(feeds)
        assert list(actual) == list(expected)
        for output, wanted in expected.items():
            got = actual[output]
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), output
            if wanted.dtype.kind == "f":
                assert relative_error(got, wanted) < model.tolerance, output
            else:
                np.testing.assert_array_equal(got, wanted, output)
        answers.append(next(iter(expected.values())).ravel())
    # Against a flat answer, an engine that computes nothing would pass.
    assert np.ptp(np.concatenate(answers)) > 0.1
