"""Loads programs through the disk cache, so that a warm start parses nothing."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from plait.cache.store import store
from plait.errors import InputError
from plait.formats import ModelSource, file_digest, open_model
from plait.graph.program import Program, TensorSpec
from plait.graph.types import TensorType
from plait.passes.specialise import specialise
from plait.runtime.entry import Entry
from plait.runtime.lifetimes import release_with


@dataclass(frozen=True)
class _Loaded:
    program: Program
    data_files: dict[Path, str]
    """The digest of each external data or weights file."""

    def matches(self, source: ModelSource) -> bool:
        folder = source.folder
        try:
            files = self.data_files.items()
            return all(folder and file_digest(folder / path) == digest for path, digest in files)
        except OSError:
            return False


def load(source: str | os.PathLike[str] | bytes) -> Program:
    """Read a model file, a folder that holds one, a Paddle prefix, or the bytes of ONNX.

    The program does not depend on the files afterwards. Its weights are mapped from the cache,
    and shared with every other program and process that has the same ones. When nothing refers
    to it any more, its builds, plans, machine code and weights leave memory too.
    """
    model = open_model(source)
    key = f"program {model.digest}"
    loaded: _Loaded | None = store().get(key)
    if loaded is None or not loaded.matches(model):
        program, paths = model.read()
        if model.is_paddle:
            program = _with_real_outputs(program)
        digests = {path: file_digest(model.folder / path) for path in paths if model.folder}
        loaded = store().put(key, _Loaded(program, digests))
    release_with(loaded.program)
    return loaded.program


def _with_real_outputs(program: Program) -> Program:
    """Paddle never checks the types that a file declares for its outputs, and some are wrong."""
    entry = Entry.of(program, [spec.name for spec in program.inputs], ())
    if (kinds := entry.declared_kinds()) is None:
        return program
    try:
        results = specialise(entry.graph, entry.types(kinds)).outputs
    except InputError:
        return program  # The build will say what is wrong.
    outputs = map(_real_spec, program.outputs, (value.type for value in results))
    return replace(program, outputs=tuple(outputs))


def _real_spec(declared: TensorSpec, real: TensorType | None) -> TensorSpec:
    if real is None:
        return declared
    shape = tuple(dim if isinstance(dim, int) else None for dim in real.shape)
    return replace(declared, dtype=real.dtype, shape=shape)
