"""Loads programs through the disk cache, so that a warm start parses nothing."""

import os
from dataclasses import dataclass
from pathlib import Path

from plait.cache.store import store
from plait.formats import ModelSource, file_digest, open_model
from plait.graph.program import Program


@dataclass(frozen=True)
class _Loaded:
    program: Program
    data_files: dict[Path, str]
    """The digest of each external data file."""

    def matches(self, source: ModelSource) -> bool:
        folder = source.folder
        try:
            files = self.data_files.items()
            return all(folder and file_digest(folder / path) == digest for path, digest in files)
        except OSError:
            return False


def load(source: str | os.PathLike[str] | bytes) -> Program:
    """Read a model file, a folder that holds one, or the bytes of an ONNX file.

    The program does not depend on the files afterwards. Its weights are mapped from the cache,
    and shared with every other program and process that has the same ones.
    """
    model = open_model(source)
    key = f"program {model.digest}"
    loaded: _Loaded | None = store().get(key)
    if loaded is None or not loaded.matches(model):
        program, paths = model.read()
        digests = {path: file_digest(model.folder / path) for path in paths if model.folder}
        loaded = store().put(key, _Loaded(program, digests))
    return loaded.program
