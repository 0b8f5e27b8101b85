"""The models that are timed in process, each with a small input and a large one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import plait
from tests.zoo import feeds
from tests.zoo.feeds import Feeds
from tests.zoo.models import ZOO
from tests.zoo.paddle_models import PADDLE_ZOO

Inputs = dict[str, Feeds]
"""By a label for the table."""


@dataclass(frozen=True)
class Case:
    """A model has an ONNX file, a Paddle file, or both."""

    name: str
    inputs: Callable[[], Inputs]

    @property
    def onnx(self) -> Path | None:
        return ZOO[self.name].path() if self.name in ZOO else None

    @property
    def paddle(self) -> Path | None:
        if self.name not in PADDLE_ZOO:
            return None
        return plait.find_model_file(PADDLE_ZOO[self.name].path())

    @property
    def path(self) -> Path:
        return self.onnx or self.paddle

    @property
    def tolerance(self) -> float:
        return (PADDLE_ZOO | ZOO)[self.name].tolerance


def random_tokens(batch: int, length: int) -> Feeds:
    ids = np.random.default_rng(length).integers(0, 30522, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}


def _sentences() -> Inputs:
    return {f"{n}x{length}": random_tokens(n, length) for n, length in ((1, 11), (3, 150))}


def _images(examples: Callable[[], list[Feeds]], *shapes: tuple[int, int, int]) -> Inputs:
    """The first example, repeated in each direction as far as is needed."""
    ((name, image),) = examples()[0].items()

    def covering(batch: int, height: int, width: int) -> np.ndarray:
        tiled = np.tile(image[:1], (batch, 1, 8, 8))
        return np.ascontiguousarray(tiled[:, :, :height, :width])

    return {"x".join(map(str, shape)): {name: covering(*shape)} for shape in shapes}


def _audio() -> Inputs:
    one = feeds.audio_chunks()[0]
    many = one | {"input": np.tile(one["input"], (24, 1)), "state": np.tile(one["state"], (24, 1))}
    return {"1 stream": one, "24 streams": many}


def _speech() -> Inputs:
    word = feeds.phonemes()[0]
    ids = np.concatenate([word["input"][:, :-1]] * 7 + [word["input"][:, -1:]], axis=1)
    sentence = word | {"input": ids, "input_lengths": np.array([ids.size])}
    return {f"{run['input'].size} tokens": run for run in (word, sentence)}


def _decoding() -> Inputs:
    random, names = np.random.default_rng(0), feeds.decoding_steps()[0]

    def step(past: int, new: int) -> Feeds:
        caches = [name for name in names if name.startswith("past")]
        return {
            "input_ids": random.integers(0, 50257, (1, new)),
            "attention_mask": np.ones((1, past + new), np.int64),
            "position_ids": np.arange(past, past + new)[None],
        } | {name: random.standard_normal((1, 12, past, 64), np.float32) for name in caches}

    return {"1 after 45": step(45, 1), "100 after 0": step(0, 100)}


def _table_rows() -> Inputs:
    rows = feeds.digits()[-1]["X"]
    return {"1 row": {"X": rows[:1]}, "900 rows": {"X": np.tile(rows, (3, 1))}}


def _characters() -> Inputs:
    runs = PADDLE_ZOO["lac"].feeds()
    return {f"{len(run['words'])} characters": run for run in (runs[0], runs[-1])}


_lines = partial(_images, feeds.text_lines, (1, 48, 200), (6, 48, 600))
_pages = partial(_images, feeds.pages, (1, 128, 288), (1, 640, 736))

CASES = {
    name: Case(name, inputs)
    for name, inputs in {
        "minilm": _sentences,
        "minilm-int8": _sentences,
        "distilgpt2": _decoding,
        "resnet50": partial(_images, feeds.photographs, (1, 224, 224), (2, 320, 400)),
        "ocr-cls": partial(_images, feeds.turned_lines, (1, 48, 192), (6, 48, 192)),
        "ocr-det": _pages,
        "ocr-rec": _lines,
        "ocr-v5-rec": _lines,
        "lac": _characters,
        "silero-vad": _audio,
        "piper": _speech,
        "forest": _table_rows,
        "linear-pipeline": _table_rows,
    }.items()
}
