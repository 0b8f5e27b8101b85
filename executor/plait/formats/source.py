"""Finds a model's bytes and identifies them, without parsing them."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from os.path import expanduser
from pathlib import Path

from plait.errors import ModelError
from plait.formats.files import read_file
from plait.formats.paddle import files as paddle_files
from plait.graph.program import Program


@dataclass(frozen=True)
class ModelSource:
    """A model file's content. It is held, so that what is parsed is what was digested."""

    content: bytes = field(repr=False)
    path: Path | None = None
    is_paddle: bool = False

    @property
    def folder(self) -> Path | None:
        return self.path.parent if self.path else None

    @cached_property
    def digest(self) -> str:
        """A Paddle graph does not name its weights file: its own path does, so that counts too."""
        digest = hashlib.sha256(self.content)
        if self.is_paddle and self.path:
            digest.update(bytes(self.path))
        return digest.hexdigest()

    def read(self) -> tuple[Program, tuple[Path, ...]]:
        """The program, and the other files that it read, relative to `folder`."""
        # Importing onnx or protobuf would take much of a warm start, which never comes here.
        try:
            if self.is_paddle and self.path:
                from plait.formats.paddle.model import read_model as read_paddle_model

                return read_paddle_model(self.content, self.path)
            from plait.formats.onnx.model import read_model

            return read_model(self.content, self.digest, self.folder)
        except ModelError as error:
            raise ModelError(f"cannot load {self.path or 'the model'}: {error}") from error


def open_model(source: str | os.PathLike[str] | bytes) -> ModelSource:
    """Open a model file, a folder that holds one, a Paddle prefix, or the bytes of ONNX."""
    if isinstance(source, bytes | bytearray | memoryview):
        return ModelSource(bytes(source))
    path = Path(expanduser(source))
    try:
        path = _model_in(path) if path.is_dir() else paddle_files.graph_file_for(path)
        is_paddle = paddle_files.is_graph_file(path) or path.suffix.lower() == ".json"
        if not is_paddle:
            paddle_files.refuse_weights_alone(path)
        return ModelSource(read_file(path), path.absolute(), is_paddle)
    except OSError as error:
        raise ModelError(f"cannot load {path}: {error.strerror}") from error
    except ValueError as error:
        raise ModelError(f"cannot load {path}: {error}") from error


def find_model_file(path: str | os.PathLike[str]) -> Path | None:
    """The model file that a file, a prefix or a model folder stands for, if there is just one."""
    path = Path(path)
    if not path.is_dir():
        path = paddle_files.graph_file_for(path)
        return path if _is_model_file(path) else None
    candidates = _candidates(path)
    return candidates[0] if len(candidates) == 1 else None


def file_digest(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_model_file(path: Path) -> bool:
    # Archives made on macOS carry a hidden "._" twin of each file.
    if path.name.startswith("._"):
        return False
    return (path.suffix.lower() == ".onnx" and path.is_file()) or paddle_files.is_graph_file(path)


def _candidates(folder: Path) -> list[Path]:
    usual = folder / "model.onnx"
    if usual.is_file():
        return [usual]
    return paddle_files.without_twins(sorted(filter(_is_model_file, folder.iterdir())))


def _model_in(folder: Path) -> Path:
    candidates = _candidates(folder)
    if not candidates:
        paddle_files.refuse_weights_alone(folder)
        raise ValueError("the folder holds no .onnx file and no Paddle program")
    if len(candidates) > 1:
        names = ", ".join(path.name for path in candidates)
        raise ValueError(f"the folder holds several models; name one of {names}")
    return candidates[0]
