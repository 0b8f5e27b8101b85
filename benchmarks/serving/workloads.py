"""What the servers are asked: a model, and many distinct requests for it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import numpy as np
import onnx
import onnx.parser
from numpy.random import Generator

from tests.zoo import feeds as zoo_feeds
from tests.zoo.feeds import Feeds
from tests.zoo.models import ZOO
from tests.zoo.sources import cached


@dataclass(frozen=True)
class Workload:
    """`clients` starts with the load that matters most. If `is_light`, HTTP is most of the work."""

    description: str
    model: Callable[[], Path]
    requests: Callable[[Generator], Iterator[Feeds]]
    binary: bool = True
    clients: tuple[int, ...] = (32, 12, 4, 1)
    is_light: bool = False


def _write_mlp(path: Path) -> None:
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        mlp (float[n, 64] x) => (float[n, 10] y) {
            sums = Gemm(x, w1, b1)
            hidden = Relu(sums)
            y = Gemm(hidden, w2, b2)
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"w1": (64, 128), "b1": (128,), "w2": (128, 10), "b2": (10,)}.items():
        weights = random.standard_normal(shape, np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, path)


def _rows(random: Generator) -> Iterator[Feeds]:
    for _ in range(1024):
        yield {"x": random.standard_normal((1, 64), np.float32)}


def _sentence(random: Generator, length: int) -> Feeds:
    ids = np.array([[101, *random.integers(1000, 30000, length - 2), 102]], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}


def _queries(random: Generator) -> Iterator[Feeds]:
    for length in random.integers(6, 24, 1024, endpoint=True):
        yield _sentence(random, length)


def _mixed(random: Generator) -> Iterator[Feeds]:
    """Lognormal, with quantiles a golden ratio apart: a short run then meets the whole mix."""
    logarithms = NormalDist(3.2, 0.9)
    for step in range(1, 513):
        length = math.exp(logarithms.inv_cdf(step * (5**0.5 - 1) / 2 % 1))
        yield _sentence(random, min(max(round(length), 4), 256))


def _text_lines(random: Generator) -> Iterator[Feeds]:
    for width in random.integers(96, 640, 128):
        text = "".join(random.choice(list("etaoin shrdlu"), 48))
        yield {"x": zoo_feeds.printed(text, 48, int(width))[None]}


def _photographs(random: Generator) -> Iterator[Feeds]:
    image = zoo_feeds.photographs()[0]["image"]
    for shift in random.permutation(224)[:32]:
        yield {"image": np.roll(image, shift, axis=3)}


def _decoding_steps(random: Generator) -> Iterator[Feeds]:
    cache = [name for name in zoo_feeds.decoding_steps()[0] if name.startswith("past.")]
    for past in random.permutation(np.arange(8, 72)):
        yield {
            "input_ids": random.integers(0, 50000, (1, 1)),
            "attention_mask": np.ones((1, past + 1), np.int64),
            "position_ids": np.array([[past]], np.int64),
        } | {name: random.standard_normal((1, 12, past, 64), np.float32) for name in cache}


_MINILM, _RESNET = ZOO["minilm"].path, ZOO["resnet50"].path

WORKLOADS = {
    "queries": Workload("MiniLM, 6-24 tokens, binary tensors", _MINILM, _queries),
    "mixed": Workload("MiniLM, 4-256 tokens, binary tensors", _MINILM, _mixed),
    "tiny": Workload(
        "a 64-128-10 MLP, one row, JSON",
        lambda: cached("tiny-mlp.onnx", _write_mlp),
        _rows,
        binary=False,
        is_light=True,
    ),
    "ocr": Workload(
        "PP-OCRv4 recognition, 96-640 pixels wide, binary tensors",
        ZOO["ocr-rec"].path,
        _text_lines,
        clients=(32,),
    ),
    "resnet-json": Workload("ResNet-50, JSON", _RESNET, _photographs, binary=False, clients=(8,)),
    "resnet-binary": Workload("ResNet-50, binary tensors", _RESNET, _photographs, clients=(8,)),
    "decode": Workload(
        "DistilGPT2, one token after 8-71, with the cache sent both ways as binary tensors",
        ZOO["distilgpt2"].path,
        _decoding_steps,
        clients=(16,),
    ),
}
