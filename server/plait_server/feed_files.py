"""Feeds from .npy, .npz and JSON files. Pickles are never opened."""

from collections.abc import Sequence
from os.path import expanduser
from pathlib import Path
from typing import Any

import numpy as np

from plait import InputError, Program
from plait_server.protocol import elements, json_text, request
from plait_server.protocol.datatypes import TEXT, Array, DType
from plait_server.protocol.messages import Request
from plait_server.protocol.signature import feeds_from, require_declared


def read_feeds(texts: Sequence[str], program: Program) -> tuple[dict[str, Any], list[str]]:
    """Each text is FILE or NAME=FILE. Also gives the outputs that request files ask for."""
    tensors: dict[str, Array] = {}
    fetch: list[str] = []
    for text in texts:
        name, _, file = ("", "", text) if Path(text).exists() else text.rpartition("=")
        try:
            content = _read(Path(expanduser(file)), name, program)
            if repeated := content.tensors.keys() & tensors:
                raise InputError(f"input {min(repeated)!r} is given twice")
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
        tensors |= content.tensors
        fetch += content.outputs
    return feeds_from(tensors, program), fetch


def _read(path: Path, name: str, program: Program) -> Request:
    if path.suffix.lower() in (".npy", ".npz"):
        content: Any = _load_arrays(path)
    else:
        content = json_text.parse_with_unique_keys(path.read_bytes())
    if not isinstance(content, dict):
        content = {name or _only_candidate(path, program): content}
    elif name:
        raise InputError(f"this file names its own tensors, so leave out '{name}='")
    elif _is_request(content, program):
        return request.from_document(content)
    return Request({key: _convert(key, value, program) for key, value in content.items()})


def _load_arrays(path: Path) -> Array | dict[str, Array]:
    with path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            arrays = dict(loaded)
        except Exception:  # NumPy and zipfile raise many kinds for a damaged file
            raise InputError(
                "not a whole NumPy file of numbers or text (pickled objects are never read)"
            ) from None
    if len(arrays) < len(loaded.files):
        raise InputError(f"input {max(arrays, key=loaded.files.count)!r} is given twice")
    return arrays


def _only_candidate(path: Path, program: Program) -> str:
    names = [spec.name for spec in program.inputs]
    if path.stem in names:
        return path.stem
    if len(names) != 1:
        raise InputError(f"say which input this is, as NAME={path}; there are {', '.join(names)}")
    return names[0]


def _is_request(content: dict[str, Any], program: Program) -> bool:
    """A model may itself have an input called `inputs`."""
    match content.get("inputs"):
        case None:
            return False
        case [dict(), *_]:
            return True
    return "inputs" not in program.values


def _convert(name: str, value: Any, program: Program) -> Array:
    """To the declared type, by the rules of JSON requests: NumPy saves float64 by default."""
    dtype = _declared_dtype(name, program)
    try:
        if not isinstance(value, np.ndarray):
            if dtype is None:
                raise InputError("its type is not declared; use a .npy file or a V2 request")
            return elements.to_array(value, dtype)
        if dtype is None or dtype == value.dtype:
            return value.astype(TEXT) if value.dtype.kind == "U" else value
        values = value.ravel().tolist()
        if value.dtype.kind == "f":
            for index in np.flatnonzero(np.isinf(value)):
                values[index] = json_text.NonFinite(values[index])
        return elements.to_array(values, dtype, value.shape)
    except InputError as error:
        raise InputError(f"input {name!r}: {error}") from None


def _declared_dtype(name: str, program: Program) -> DType | None:
    for spec in program.inputs:
        if spec.name == (name.rpartition(".")[0] if spec.kind == "sequence" else name):
            return spec.dtype
    if name not in program.values:
        require_declared("input", [name], [spec.name for spec in program.inputs])
    return None
