"""What a SOURCE on the command line stands for: one or more named models."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import expanduser
from pathlib import Path

import plait
from plait_server.hub import HubModel
from plait_server.progress import progress

_NAMED = re.compile(r"(?P<name>[\w.-]+)=(?P<source>.+)")


@dataclass(frozen=True)
class Source:
    name: str
    location: Path | HubModel

    def load(self, refresh: bool = False) -> plait.Program:
        if isinstance(self.location, HubModel):
            return self.location.load(refresh)
        with progress(f"Loading {self.name}"):
            return plait.load(self.location)

    @property
    def sample(self) -> Path | None:
        """The `request.json` in a model's own folder."""
        if not isinstance(folder := self.location, Path):
            return None
        is_inner = folder.name == "onnx" or folder.name.isdigit()
        folders = (folder, folder.parent) if is_inner else (folder,)
        return next(filter(Path.is_file, (each / "request.json" for each in folders)), None)


def find_sources(texts: Sequence[str]) -> list[Source]:
    sources: dict[str, Source] = {}
    for text in texts or [str(_examples())]:
        for source in _expand(text):
            if other := sources.get(source.name):
                raise plait.ModelError(
                    f"{other.location} and {source.location} would both be named "
                    f"{source.name!r}; rename one with NAME=SOURCE"
                )
            sources[source.name] = source
    return list(sources.values())


def find_source(text: str) -> Source:
    first, *others = find_sources([text])
    if others:
        names = ", ".join(source.name for source in (first, *others))
        raise plait.ModelError(f"{text} holds several models ({names}); give the path of one")
    return first


def _examples() -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "examples"
    return installed if installed.is_dir() else package.parents[1] / "models"


def _expand(text: str) -> list[Source]:
    if text.startswith("hf:"):
        model = HubModel.parse(text)
        return [Source(model.name, model)]
    path = Path(expanduser(text))
    if not path.exists() and (named := _NAMED.fullmatch(text)):
        return [replace(find_source(named["source"]), name=named["name"])]
    if source := _model_at(path):
        return [source]
    if not path.exists() and not any(path.parent.glob(f"{glob.escape(path.name)}.pd*")):
        raise plait.ModelError(f"{text}: no such file or folder (a hub model is hf:OWNER/REPO)")
    if not path.is_dir():
        return [Source(path.stem, path)]  # the loader says best what is wrong with it
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    weights = [entry for entry in entries if entry.suffix in (".pdiparams", ".pdparams")]
    sources = [source for entry in entries if entry not in weights and (source := _model_at(entry))]
    if not sources and weights:
        return [Source(path.name, path)]
    if not sources:
        raise plait.ModelError(f"{text}: found no model in this folder or directly below it")
    return sources


def _model_at(path: Path) -> Source | None:
    # Links are not followed: a model takes the name that the user sees.
    name = Path(os.path.normpath(path.absolute())).name if not path.is_file() else path.stem
    for place in (path, path / "onnx"):  # the second is where a hub repository keeps it
        if (file := plait.find_model_file(place)) and not _is_one_of_many(file, place):
            return Source(name, place)
    versions = [
        folder
        for folder in sorted(path.glob("[1-9]*"))
        if folder.name.isdigit() and plait.find_model_file(folder)
    ]
    if not versions:
        return None
    if versions != [path / "1"]:
        raise plait.ModelError(
            f"{path} has versions other than 1; choose one, as in {name}={versions[-1]}"
        )
    return Source(name, versions[0])


def _is_one_of_many(file: Path, folder: Path) -> bool:
    """A file with a name of its own, beside model folders, is a member of a repository."""
    return file.stem != "model" and any(map(plait.find_model_file, folder.glob("[!.]*/")))
