"""Reads the configuration in a model's folder."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from plait import ModelError
from plait_server.config.schema import ModelConfig

_PBTXT, _TOML = "config.pbtxt", "config.toml"


def has_config(folder: Path) -> bool:
    return (folder / _PBTXT).is_file() or (folder / _TOML).is_file()


def read_config(folder: Path) -> ModelConfig:
    """With both files, each key of `config.toml` replaces what `config.pbtxt` says of it."""
    settings: dict[str, Any] = {}
    config = ModelConfig()
    for name, parse in ((_PBTXT, _parse_pbtxt), (_TOML, tomllib.loads)):
        if (path := folder / name).is_file():
            with _blamed_on(path):
                settings |= parse(path.read_text("utf-8-sig"))
                config = ModelConfig.model_validate(settings)
    labels = {
        output: _read_labels(folder / given) if isinstance(given, str) else given
        for output, given in config.labels.items()
    }
    return config.model_copy(update={"labels": labels})


def _parse_pbtxt(text: str) -> dict[str, Any]:
    from plait_server.config.pbtxt import parse  # keeps protobuf out of most starts

    return parse(text)


def _read_labels(path: Path) -> list[str]:
    """A line's number is its class, so a blank one before the last label still counts."""
    with _blamed_on(path):
        if not (text := path.read_text("utf-8-sig").rstrip()):
            raise ValueError("it holds no labels")
        return [line.strip() for line in text.split("\n")]


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ModelError(f"{path}: {_first_fault(error)}") from None
    except UnicodeDecodeError:
        raise ModelError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise ModelError(f"{path}: {error}") from None


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
    if fault["type"] != "extra_forbidden":
        return f"{key} is {fault['input']!r:.80}: {fault['msg'].removeprefix('Value error, ')}"
    known = f"; there are {', '.join(ModelConfig.model_fields)}" if len(fault["loc"]) == 1 else ""
    return f"{key} is not a setting{known}"
