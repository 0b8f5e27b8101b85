"""Finds a model's bytes and identifies them, without parsing them."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from plait.errors import ModelError
from plait.graph.program import Program


@dataclass(frozen=True)
class ModelSource:
    """A model file's content. It is held, so that what is parsed is what was digested."""

    content: bytes = field(repr=False)
    path: Path | None = None

    @property
    def folder(self) -> Path | None:
        return self.path.parent if self.path else None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def read(self) -> tuple[Program, tuple[Path, ...]]:
        """The program, and the external data files that it read, relative to `folder`."""
        # Importing onnx would take much of a warm start, which never comes here.
        from plait.formats.onnx.model import read_model

        try:
            return read_model(self.content, self.digest, self.folder)
        except ModelError as error:
            raise ModelError(f"cannot load {self.path or 'the model'}: {error}") from error


def open_model(source: str | os.PathLike[str] | bytes) -> ModelSource:
    """Open a model file, a folder that holds one model, or the bytes of an ONNX file."""
    if isinstance(source, bytes | bytearray | memoryview):
        return ModelSource(bytes(source))
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            path = _model_in(path)
        return ModelSource(read_file(path), path.absolute())
    except OSError as error:
        raise ModelError(f"cannot load {path}: {error.strerror}") from error
    except ValueError as error:
        raise ModelError(f"cannot load {path}: {error}") from error


def read_file(path: Path) -> bytes:
    """The content of a model or data file. Raises `OSError` or `ValueError`."""
    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer; run `git lfs pull` to get the real file")
    return content


def find_model_file(path: str | os.PathLike[str]) -> Path | None:
    """The model file that a file or a model folder stands for, if there is just one."""
    path = Path(path)
    if not path.is_dir():
        return path if _is_model_file(path) else None
    candidates = _candidates(path)
    return candidates[0] if len(candidates) == 1 else None


def file_digest(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_model_file(path: Path) -> bool:
    # Archives made on macOS carry a hidden "._" twin of each file.
    return path.suffix.lower() == ".onnx" and not path.name.startswith("._") and path.is_file()


def _candidates(folder: Path) -> list[Path]:
    usual = folder / "model.onnx"
    return [usual] if usual.is_file() else sorted(filter(_is_model_file, folder.iterdir()))


def _model_in(folder: Path) -> Path:
    candidates = _candidates(folder)
    if not candidates:
        raise ValueError("the folder holds no .onnx file")
    if len(candidates) > 1:
        names = ", ".join(path.name for path in candidates)
        raise ValueError(f"the folder holds several models; name one of {names}")
    return candidates[0]
