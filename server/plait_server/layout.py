"""Which files make up a model now: its versions, its configuration and its sample request."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import plait
from plait_server.config.files import read_config
from plait_server.config.schema import ModelConfig
from plait_server.hub import HubModel
from plait_server.sources import Source, plain_place, version_folders


@dataclass(frozen=True)
class Layout:
    """`versions` are those to serve, oldest first. Other files are relative to `folder`."""

    name: str
    versions: dict[str, Path | HubModel]
    config: ModelConfig
    folder: Path | None = None

    @classmethod
    def of(cls, source: Source) -> Self:
        source.require_unique()
        folder = source.location
        try:
            if not isinstance(folder, Path) or not folder.is_dir():
                return cls(source.name, {"1": folder}, ModelConfig())
            config = read_config(folder)
            present = _present_versions(folder, config.file)
        except OSError as error:
            raise plait.ModelError(f"{error.filename}: {error.strerror}") from None
        chosen = config.versions.choose(list(present))
        if absent := [number for number in chosen if number not in present]:
            raise plait.ModelError(f"{folder} has no version {absent[0]}, which its policy names")
        return cls(source.name, {str(n): present[n] for n in chosen}, config, folder)

    def sample(self, version: str) -> Path | None:
        """The `request.json` beside a version's files, or else in the model's own folder."""
        place, folder = self.versions[version], self.folder
        if folder is None or not isinstance(place, Path):
            return None
        is_inner = folder.name == "onnx" or folder.name.isdigit()
        folders = (place, folder, folder.parent) if is_inner else (place, folder)
        return next(filter(Path.is_file, (each / "request.json" for each in folders)), None)


def _present_versions(folder: Path, file: str | None) -> dict[int, Path]:
    numbered = version_folders(folder)
    if file:
        return {n: place / file for n, place in (numbered or {1: folder}).items()}
    if place := plain_place(folder):
        return {1: place}
    # Triton lets `model.onnx` be a folder, for a model with external data.
    return {
        number: inner if (inner := place / "model.onnx").is_dir() else place
        for number, place in (numbered or {1: folder}).items()
    }
