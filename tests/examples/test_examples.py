"""The clients in examples/, run as their users would, against a real server."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.server.process import PATIENCE, serve
from tests.server.samples import ROOT
from tests.zoo.oracle import reference_outputs, reference_session
from tests.zoo.sources import hub_file

pytestmark = pytest.mark.zoo
paddle_models = pytest.importorskip("tests.zoo.paddle_models", reason="needs the zoo extra")
tokenizers = pytest.importorskip("tokenizers", reason="needs the zoo extra")

EXAMPLES = ROOT / "examples"
MINILM = "Xenova/all-MiniLM-L6-v2"


def run(script, server, *arguments):
    command = [sys.executable, EXAMPLES / script, "--server", server.address, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def printed_by(script, server, *arguments):
    result = run(script, server, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def minilm():
    with serve(f"hf:{MINILM}/onnx/model.onnx") as server:
        yield server


def test_search_finds_a_sentence_with_no_word_of_the_query(minilm):
    query = "Will I need an umbrella?"
    best, _, _ = printed_by("search.py", minilm, EXAMPLES / "sentences.txt", query)
    assert best.endswith("Heavy rain is expected this afternoon.")


def test_search_scores_as_onnxruntime_does_on_a_padded_batch(minilm, tmp_path):
    query, lines = "a boat trip", (EXAMPLES / "sentences.txt").read_text().splitlines()
    lines = [f"{number}. {line}" for number, line in enumerate(lines * 4)]
    (tmp_path / "lines.txt").write_text("\r\n\r\n".join(lines), "utf-8-sig")
    found = printed_by("search.py", minilm, tmp_path / "lines.txt", query, "--top=99")

    tokenizer = tokenizers.Tokenizer.from_file(str(hub_file(MINILM, "tokenizer.json")))
    ids = np.array([row.ids for row in tokenizer.compile().encode_batch([query, *lines])], np.int64)
    feeds = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    session = reference_session(hub_file(MINILM, "onnx/model.onnx"))
    [states] = reference_outputs(session, feeds).values()
    vectors = (states * np.sign(ids)[..., None]).sum(1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = {line: float(score) for score, line in (row.split("  ", 1) for row in found)}
    wanted = dict(zip(lines, vectors[1:] @ vectors[0], strict=True))
    assert scores == pytest.approx(wanted, abs=1e-3)


@pytest.fixture(scope="module")
def folders():
    return {name: paddle_models.PADDLE_ZOO[f"ocr-v5-{name}"].path() for name in ("det", "rec")}


@pytest.fixture(scope="module")
def ocr(folders):
    with serve(*(f"{name}={folder}" for name, folder in folders.items())) as server:
        yield server


def receipt(scale, paper):
    image = Image.new("RGBA", (560 * scale, 200 * scale), paper)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(30 * scale)
    for x, y, text in [(20, 20, "Harbour ferry"), (20, 84, "Tickets"), (420, 80, "18.50")]:
        pen.text((x * scale, y * scale), text, "black", font)
    pen.text((20 * scale, 140 * scale), "Leaves at noon", "black", font)
    return image


def photographed_sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer must turn it clockwise
    receipt(3, "ivory").convert("RGB").rotate(90, expand=True).save(path, "JPEG", exif=exif)


IMAGES = {
    "plain": lambda path: receipt(1, "white").save(path, "PNG"),
    "transparent": lambda path: receipt(1, (0, 0, 0, 0)).save(path, "PNG"),
    "large and sideways": photographed_sideways,
}


@pytest.mark.parametrize("kind", IMAGES)
def test_ocr_reads_the_lines_in_order(ocr, folders, tmp_path, kind):
    IMAGES[kind](tmp_path / "page")
    characters = f"--characters={folders['rec']}/inference.yml"
    lines = printed_by("ocr.py", ocr, tmp_path / "page", characters)
    assert lines == ["Harbour ferry", "Tickets 18.50", "Leaves at noon"]


def test_ocr_refuses_another_models_characters(ocr, tmp_path):
    IMAGES["plain"](tmp_path / "page")
    (tmp_path / "keys.txt").write_text("a\nb\n")
    result = run("ocr.py", ocr, tmp_path / "page", f"--characters={tmp_path}/keys.txt")
    assert (result.returncode, result.stdout) == (1, "")
    assert "--characters lists 2" in result.stderr
