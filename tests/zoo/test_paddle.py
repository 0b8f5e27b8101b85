"""Real Paddle models give Paddle Inference's answers, at several shapes."""

from itertools import groupby

import numpy as np
import pytest
from tritonclient import http

import plait
from tests.server.process import serve
from tests.zoo.oracle import assert_agreement

pytestmark = pytest.mark.zoo
models = pytest.importorskip("tests.zoo.paddle_models", reason="needs the zoo extra")


@pytest.mark.parametrize("name", models.PADDLE_ZOO)
def test_model_agrees_with_paddle_inference(name):
    model = models.PADDLE_ZOO[name]
    program, runs = plait.load(model.path()), model.feeds()
    answers = models.paddle_outputs(model.path(), runs)
    assert_agreement(map(plait.Interpreter(program).run, runs), answers, model.tolerance)
    assert [spec.dtype for spec in program.outputs] == [y.dtype for y in answers[0].values()]


def test_the_recogniser_reads_a_line_through_http():
    text = "Three strands make 1 plait"
    image = http.InferInput("x", [1, 3, 48, 400], "FP32")
    image.set_data_from_numpy(models.feeds.printed(text, 48, 400)[None])
    with (
        serve(f"reader={models.PADDLE_ZOO['ocr-rec'].path()}") as server,
        http.InferenceServerClient(server.address) as client,
    ):
        [output] = client.get_model_metadata("reader")["outputs"]
        classes = client.infer("reader", [image]).as_numpy(output["name"])[0].argmax(1)
    characters = models.ocr_characters()
    assert "".join(characters[n] for n, _ in groupby(classes)).strip() == text


def test_a_split_batch_of_sentences_is_tagged_as_the_whole_is():
    model = models.PADDLE_ZOO["lac"]
    interpreter, feeds = plait.Interpreter(plait.load(model.path())), model.feeds()[1]
    merged = plait.submit_split([interpreter] * 3, feeds).merged()
    np.testing.assert_equal(merged, interpreter.run(feeds))
