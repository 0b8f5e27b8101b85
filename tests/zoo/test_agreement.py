"""Real models give onnxruntime's answers, at several shapes."""

import pytest

import plait
from tests.zoo.oracle import assert_agreement, reference_outputs, reference_session

pytestmark = pytest.mark.zoo
models = pytest.importorskip("tests.zoo.models", reason="needs the zoo extra")


@pytest.mark.parametrize("name", models.ZOO)
def test_model_agrees_with_onnxruntime(name):
    model = models.ZOO[name]
    session = reference_session(model.path())
    interpreter = plait.Interpreter(plait.load(model.path()))
    runs = model.feeds()
    answers = [reference_outputs(session, feeds) for feeds in runs]
    assert_agreement(map(interpreter.run, runs), answers, model.tolerance)
