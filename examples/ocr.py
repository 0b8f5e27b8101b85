"""Prints the text in an image, with PP-OCR: one model finds the lines, and another reads them.

    plait serve det=hf:PaddlePaddle/PP-OCRv5_mobile_det rec=hf:PaddlePaddle/PP-OCRv5_mobile_rec
    python examples/ocr.py page.png

The text must be upright and about level. Needs pillow, scipy and tritonclient[http].
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from scipy import ndimage
from tritonclient.http import InferenceServerClient, InferInput

# PP-OCR's own settings.
LONGEST_SIDE, STRIDE = 960, 32
PAGE_MEAN, PAGE_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PIXEL_THRESHOLD, BOX_THRESHOLD, GROWTH = 0.3, 0.6, 1.5
LINE_HEIGHT = 48


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


class Model:
    """A served model with one input and one output, whatever their names."""

    def __init__(self, client: InferenceServerClient, name: str) -> None:
        metadata = client.get_model_metadata(name)
        self._client, self._name = client, name
        self._input, self._output = metadata["inputs"][0]["name"], metadata["outputs"][0]["name"]

    def __call__(self, image: Image.Image, mean: object, deviation: object) -> np.ndarray:
        blue_first = np.asarray(image)[..., ::-1]
        planes = ((blue_first / 255 - mean) / deviation).transpose(2, 0, 1)
        batch = planes[None].astype(np.float32)
        tensor = InferInput(self._input, batch.shape, "FP32").set_data_from_numpy(batch)
        return self._client.infer(self._name, [tensor]).as_numpy(self._output)[0]


def open_page(file: Path) -> Image.Image:
    """As a viewer shows it: turned as the camera was held, and on white."""
    image = ImageOps.exif_transpose(Image.open(file)).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def find_boxes(detector: Model, page: Image.Image) -> Iterator[Box]:
    shrink = min(1, LONGEST_SIDE / max(page.size))
    width, height = (max(1, round(side * shrink / STRIDE)) * STRIDE for side in page.size)
    [chances] = detector(page.resize((width, height)), PAGE_MEAN, PAGE_DEVIATION)
    across, down = page.width / width, page.height / height
    regions, _ = ndimage.label(chances > PIXEL_THRESHOLD)
    for label, (rows, columns) in enumerate(ndimage.find_objects(regions), 1):
        inside = regions[rows, columns] == label
        if min(inside.shape) < 3 or chances[rows, columns][inside].mean() < BOX_THRESHOLD:
            continue
        # The detector marks only the core of a line: it is grown by its area over its perimeter.
        margin = GROWTH * inside.size / (2 * sum(inside.shape))
        yield Box(
            max(columns.start - margin, 0) * across,
            max(rows.start - margin, 0) * down,
            min(columns.stop + margin, width) * across,
            min(rows.stop + margin, height) * down,
        )


def in_rows(boxes: Iterator[Box]) -> list[list[Box]]:
    """A box joins a row if its middle is beside the row's first box."""
    rows: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box.top):
        if not rows or (box.top + box.bottom) / 2 > rows[-1][0].bottom:
            rows.append([])
        rows[-1].append(box)
    return [sorted(row) for row in rows]


def read(recogniser: Model, line: Image.Image, characters: Sequence[str]) -> str:
    width = max(LINE_HEIGHT, round(line.width * LINE_HEIGHT / line.height))
    chances = recogniser(line.resize((width, LINE_HEIGHT)), 0.5, 0.5)
    classes = ["", *characters, " "]  # the first is CTC's blank
    if len(classes) != chances.shape[1]:
        raise SystemExit(
            f"the recogniser knows {chances.shape[1] - 2} characters, "
            f"but --characters lists {len(characters)}"
        )
    return "".join(classes[index] for index, _ in groupby(chances.argmax(1))).strip()


def read_characters(file: Path) -> list[str]:
    text = file.read_text("utf-8-sig")
    if file.suffix in (".yml", ".yaml"):
        return yaml.load(text, yaml.BaseLoader)["PostProcess"]["character_dict"]
    return text.rstrip("\n").split("\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("image", type=Path)
    parser.add_argument("--server", default="127.0.0.1:8000", metavar="HOST:PORT")
    parser.add_argument(
        "--characters",
        help="the recogniser's inference.yml, or a text file with one character to a line "
        "(default: PP-OCRv5's, from the hub)",
    )
    options = parser.parse_args()

    page = open_page(options.image)
    file = options.characters or hf_hub_download(
        "PaddlePaddle/PP-OCRv5_mobile_rec", "inference.yml"
    )
    characters = read_characters(Path(file))
    with InferenceServerClient(options.server) as client:
        detector, recogniser = Model(client, "det"), Model(client, "rec")
        for row in in_rows(find_boxes(detector, page)):
            print(*(read(recogniser, page.crop(box), characters) for box in row))


if __name__ == "__main__":
    main()
