"""`plait run`."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait_server.feed_files import read_feeds
from plait_server.loading import open_latest
from plait_server.progress import progress
from plait_server.protocol.datatypes import TEXT
from plait_server.protocol.messages import Request
from plait_server.protocol.reply import encode
from plait_server.protocol.signature import tensors_of
from plait_server.settings import RunSettings
from plait_server.sources import find_source


def main(settings: RunSettings, source: str, feeds: Sequence[str]) -> None:
    if settings.output and settings.output.suffix != ".npz":
        raise plait.InputError("--output writes a .npz file; for JSON, redirect standard output")
    model = open_latest(find_source(source), settings)
    values, asked_for = read_feeds(feeds, model.program)
    with progress(f"Running {model.name}"):
        results = model.interpreter.run(values, settings.fetch or asked_for or model.default_fetch)
    if settings.output:
        _save(results, settings.output)
    else:
        print(encode(model.name, model.version, Request({}), results).json.decode())


def _save(results: dict[str, Any], path: Path) -> None:
    # np.savez takes names as keywords, and so cannot save an output called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for result, value in results.items():
            for name, array in tensors_of(result, value):
                if array.dtype == TEXT:
                    array = array.astype(str)
                elif array.dtype.isbuiltin != 1:  # .npy has no bfloat16 or narrower
                    array = array.astype(np.float32)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
