"""Inputs that mean something to each model, at several shapes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits, load_sample_image
from tokenizers import Tokenizer

from tests.zoo.sources import hub_file

Feeds = dict[str, np.ndarray]

_SENTENCES = (
    "The ferry leaves at noon.",
    "Three strands, crossed in turn over the middle one, make a plait.",
    "Rain is likely in the hills tomorrow, but the coast should stay dry until the evening.",
    "Tea?",
)


def _token_ids(repository: str, texts: Sequence[str]) -> list[list[int]]:
    tokenizer = Tokenizer.from_file(str(hub_file(repository, "tokenizer.json")))
    tokenizer.padding = None
    return [row.ids for row in tokenizer.compile().encode_batch(list(texts))]


def sentences() -> list[Feeds]:
    """One short text, a padded batch and a long text."""

    def batch(texts: Sequence[str]) -> Feeds:
        rows = _token_ids("Xenova/all-MiniLM-L6-v2", texts)
        ids = np.stack([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
        mask = (ids != 0).astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    return [batch(_SENTENCES[:1]), batch(_SENTENCES), batch([" ".join(_SENTENCES * 2)])]


def decoding_steps() -> list[Feeds]:
    """A prompt with an empty cache, then steps with caches of other lengths."""
    tokens = np.array(_token_ids("distilbert/distilgpt2", [" ".join(_SENTENCES)])[0])
    random = np.random.default_rng(0)

    def step(batch: int, past: int, new: int) -> Feeds:
        cache = [f"past.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
        return {
            "input_ids": tokens[past : past + batch * new].reshape(batch, new),
            "attention_mask": np.ones((batch, past + new), np.int64),
            "position_ids": np.tile(np.arange(past, past + new), (batch, 1)),
        } | {name: random.standard_normal((batch, 12, past, 64), np.float32) for name in cache}

    return [step(1, 0, 6), step(1, 6, 1), step(1, 7, 1), step(2, 9, 3)]


def _planes(image: Image.Image) -> np.ndarray:
    """Channels first, from -1 to 1."""
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1


def printed(text: str, height: int, width: int) -> np.ndarray:
    image = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(image).text((6, 6), text, "black", ImageFont.load_default(28), spacing=16)
    return _planes(image)


def text_lines() -> list[Feeds]:
    return [
        {"x": np.stack([printed(text, 48, width) for text in texts])}
        for texts, width in [(_SENTENCES[:1], 320), (_SENTENCES[1:], 192), (_SENTENCES[1:2], 517)]
    ]


def turned_lines() -> list[Feeds]:
    """Lines printed over themselves upside down, since a plain one gets exactly 0 or 1."""

    def overprinted(lines: np.ndarray) -> Feeds:
        share = np.linspace(0.45, 0.55, len(lines), dtype=np.float32).reshape(-1, 1, 1, 1)
        return {"x": share * lines + (1 - share) * lines[..., ::-1, ::-1]}

    return [overprinted(feeds["x"]) for feeds in text_lines()]


def pages() -> list[Feeds]:
    texts = "\n".join(_SENTENCES), "\n".join(reversed(_SENTENCES))
    return [
        {"x": np.stack([printed(text, height, width) for text in texts[:count]])}
        for count, height, width in [(1, 96, 320), (2, 160, 224), (1, 256, 480)]
    ]


def photographs() -> list[Feeds]:
    images = [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]
    return [
        {"image": np.stack([_planes(image.resize(size)) for image in images[:count]])}
        for count, size in [(1, (224, 224)), (2, (161, 130))]
    ]


def audio_chunks() -> list[Feeds]:
    """A voice-like buzz at both sample rates, which take different branches of the model."""
    random = np.random.default_rng(0)

    def chunk(batch: int, samples: int, rate: int, memory: float) -> Feeds:
        phase = 2 * np.pi * random.uniform(100, 220, (batch, 1)) * np.arange(samples) / rate
        wave = 0.2 * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 16))
        return {
            "input": wave.astype(np.float32),
            "state": memory * random.standard_normal((2, batch, 128), np.float32),
            "sr": np.array(rate, np.int64),
        }

    return [chunk(1, 576, 16000, 0), chunk(3, 576, 16000, 0.2), chunk(2, 288, 8000, 0.2)]


def phonemes() -> list[Feeds]:
    """The word "hello", then "hello world". With no noise, the speech is repeatable."""
    hello, world = [20, 59, 24, 120, 27, 100], [35, 120, 62, 122, 24, 17]

    def utterance(sounds: list[int]) -> Feeds:
        ids = [1, 0, *(token for sound in sounds for token in (sound, 0)), 2]
        return {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([0, 1, 0], np.float32),
        }

    return [utterance(hello), utterance([*hello, 3, *world])]


def digits() -> list[Feeds]:
    """Rows that the classifiers were not trained on."""
    rows = load_digits().data[1::2].astype(np.float32)
    return [{"X": rows[:1]}, {"X": rows[1:8]}, {"X": rows[8:308]}]
