"""What a SOURCE on the command line stands for: one or more named models."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os.path import expanduser
from pathlib import Path

import plait
from plait_server.config.files import has_config
from plait_server.hub import HubModel

_NAMED = re.compile(r"(?P<name>[\w.-]+)=(?P<source>.+)")
_VERSION = re.compile(r"[1-9][0-9]*")


@dataclass(frozen=True)
class Source:
    """`location` is a model's file, prefix or folder. `rival` is another that wants its name."""

    name: str
    location: Path | HubModel
    rival: Path | HubModel | None = None

    def require_unique(self) -> None:
        if self.rival:
            raise plait.ModelError(
                f"{self.location} and {self.rival} would both be named {self.name!r}; "
                "rename one with NAME=SOURCE"
            )


class Catalog:
    """The sources of a command. Which are repositories is settled once; their models may change."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.entries = [_entry(text) for text in texts or [str(_examples())]]
        """A path is a repository."""

    def scan(self) -> dict[str, Source]:
        found: dict[str, Source] = {}
        for entry in self.entries:
            for source in _members(entry) if isinstance(entry, Path) else [entry]:
                first = found.get(name := as_text(source.name))
                found[name] = (
                    replace(first, rival=source.location) if first else replace(source, name=name)
                )
        return found


def open_catalog(texts: Sequence[str], may_be_empty: bool = False) -> Catalog:
    catalog = Catalog(texts)
    for entry in catalog.entries:
        if isinstance(entry, Path) and not may_be_empty and not any(_members(entry)):
            raise plait.ModelError(f"{entry}: found no model in this folder or directly below it")
    for source in catalog.scan().values():
        source.require_unique()
    return catalog


def find_sources(texts: Sequence[str]) -> list[Source]:
    return list(open_catalog(texts).scan().values())


def find_source(text: str) -> Source:
    first, *others = find_sources([text])
    if others:
        names = ", ".join(source.name for source in (first, *others))
        raise plait.ModelError(f"{text} holds several models ({names}); give the path of one")
    return first


def as_text(text: str) -> str:
    """File names may hold bytes that are not UTF-8, and no reply or metric label can."""
    return os.fsencode(text).decode(errors="replace")


def version_folders(folder: Path) -> dict[int, Path]:
    """Those that hold anything, so that one that was only just made is not the latest."""
    return {
        int(entry.name): entry
        for entry in folder.glob("*/")
        if _VERSION.fullmatch(entry.name) and any(entry.glob("[!.]*"))
    }


def plain_place(path: Path) -> Path | None:
    """Where the model lies, if it has no version folders."""
    for place in (path, path / "onnx"):  # the second is where a hub repository keeps it
        if (file := plait.find_model_file(place)) and not _is_one_of_many(file, place):
            return place
    return None


def _examples() -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "examples"
    return installed if installed.is_dir() else package.parents[1] / "models"


def _entry(text: str) -> Source | Path:
    if text.startswith("hf:"):
        model = HubModel.parse(text)
        return Source(model.name, model)
    path = Path(expanduser(text))
    if not path.exists() and (named := _NAMED.fullmatch(text)):
        return replace(find_source(named["source"]), name=named["name"])
    if _is_model(path):
        return _named(path)
    if not path.exists() and not any(path.parent.glob(f"{glob.escape(path.name)}.pd*")):
        raise plait.ModelError(f"{text}: no such file or folder (a hub model is hf:OWNER/REPO)")
    if not path.is_dir():
        return Source(path.stem, path)  # the loader says best what is wrong with it
    if any(map(_is_weights, path.iterdir())) and not any(_members(path)):
        return Source(path.name, path)
    return path


def _members(repository: Path) -> Iterator[Source]:
    for entry in sorted(repository.iterdir()):
        if entry.name.startswith(".") or entry.name == "lost+found" or _is_weights(entry):
            continue
        try:
            if _is_model(entry):
                yield _named(entry)
        except OSError:  # loading it will say why it cannot be read
            yield Source(entry.name, entry)


def _named(path: Path) -> Source:
    # Links are not followed: a model takes the name that the user sees.
    name = path.stem if path.is_file() else Path(os.path.normpath(path.absolute())).name
    return Source(name, path)


def _is_weights(path: Path) -> bool:
    return path.suffix in (".pdiparams", ".pdparams")


def _is_model(path: Path) -> bool:
    """One with only a configuration counts, so that the index can say what it lacks."""
    if plain_place(path):
        return True
    return path.is_dir() and (
        has_config(path) or any(map(plait.find_model_file, version_folders(path).values()))
    )


def _is_one_of_many(file: Path, folder: Path) -> bool:
    """A file with a name of its own, beside model folders, is a member of a repository."""
    if file.stem == "model":
        return False
    return any(
        plait.find_model_file(inner) or has_config(inner) or (inner / "1").is_dir()
        for inner in folder.glob("[!.]*/")
        if os.access(inner, os.R_OK | os.X_OK)
    )
