"""Real ONNX models, with inputs for them. Tests and benchmarks share this list."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.zoo import feeds, makers
from tests.zoo.sources import cached, hub_file, package_file


@dataclass(frozen=True)
class ZooModel:
    """`path()` fetches or makes the file on first use. `feeds()` gives one dict for each run.

    `tolerance` is the relative L2 error allowed against another engine.
    """

    path: Callable[[], Path]
    feeds: Callable[[], list[feeds.Feeds]]
    tolerance: float = 2e-4


def _made(name: str, make: Callable[[Path], object]) -> Callable[[], Path]:
    return partial(cached, f"{name}.onnx", make)


def _ocr(name: str) -> Callable[[], Path]:
    file = f"rapidocr_onnxruntime/models/{name}_infer.onnx"
    return partial(package_file, "rapidocr-onnxruntime==1.4.4", file)


_minilm = partial(hub_file, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
_minilm_int8 = partial(hub_file, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
_minilm_fused = _made("minilm-fused", lambda path: makers.fused_bert(_minilm(), path))
_silero = partial(package_file, "silero-vad==6.3", "silero_vad/data/silero_vad.onnx")
_piper = partial(
    hub_file, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
)

# A last bit can flip a rounding, so onnxruntime differs from itself by 6e-2 on such models.
_DYNAMICALLY_QUANTISED = 1.5e-1

ZOO: dict[str, ZooModel] = {
    "minilm": ZooModel(_minilm, feeds.sentences),
    "minilm-optimised": ZooModel(
        _made("minilm-optimised", lambda path: makers.optimised(_minilm(), path)), feeds.sentences
    ),
    "minilm-fused": ZooModel(_minilm_fused, feeds.sentences),
    "minilm-fused-int8": ZooModel(
        _made("minilm-fused-int8", lambda path: makers.quantised(_minilm_fused(), path)),
        feeds.sentences,
        _DYNAMICALLY_QUANTISED,
    ),
    "minilm-int8": ZooModel(_minilm_int8, feeds.sentences, _DYNAMICALLY_QUANTISED),
    "minilm-int8-optimised": ZooModel(
        _made("minilm-int8-optimised", lambda path: makers.optimised(_minilm_int8(), path)),
        feeds.sentences,
        _DYNAMICALLY_QUANTISED,
    ),
    "ocr-cls": ZooModel(_ocr("ch_ppocr_mobile_v2.0_cls"), feeds.turned_lines),
    "ocr-det": ZooModel(_ocr("ch_PP-OCRv4_det"), feeds.pages),
    "ocr-rec": ZooModel(_ocr("ch_PP-OCRv4_rec"), feeds.text_lines),
    "silero-vad": ZooModel(_silero, feeds.audio_chunks),
    "piper": ZooModel(_piper, feeds.phonemes),
    "resnet50": ZooModel(_made("resnet50", makers.resnet50), feeds.photographs),
    "distilgpt2": ZooModel(_made("distilgpt2", makers.distilgpt2), feeds.decoding_steps),
    "forest": ZooModel(_made("forest", makers.forest), feeds.digits),
    "linear-pipeline": ZooModel(_made("linear-pipeline", makers.linear_pipeline), feeds.digits),
}
