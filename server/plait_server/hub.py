"""Models on the Hugging Face hub. Files that are already on disk cost no round trip."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub

import plait
from plait_server.progress import progress, say

_SOURCE = re.compile(
    r"hf:(?://)?(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<early>[^/@]+))?"
    r"(?:/(?P<file>[^@]*))?(?:@(?P<late>.+))?"
)
_USUAL_FILES = ("model.onnx", "onnx/model.onnx", "inference.json", "inference.pdmodel")


@dataclass(frozen=True)
class HubModel:
    repo: str
    file: str | None
    revision: str | None

    @classmethod
    def parse(cls, text: str) -> HubModel:
        parts = _SOURCE.fullmatch(text)
        if not parts or (parts["early"] and parts["late"]):
            raise plait.ModelError(f"{text}: a hub model is hf:OWNER/REPO[/FILE][@REVISION]")
        return cls(parts["repo"], parts["file"] or None, parts["early"] or parts["late"])

    @property
    def name(self) -> str:
        return self.repo.partition("/")[2]

    def __str__(self) -> str:
        file = f"/{self.file}" if self.file else ""
        return f"hf:{self.repo}{file}" + (f"@{self.revision}" if self.revision else "")

    def load(self, refresh: bool) -> plait.Program:
        with self._explained():
            file = self.file or self._choose_file(refresh)
            path = (None if refresh else self._cached(file)) or self._download(file)
        # Looking for external data takes a parse of the file, so it waits until a load fails.
        try:
            with progress(f"Loading {self.name}"):
                return plait.load(path)
        except plait.ModelError:
            if not self._download_external_data(file, path):
                raise
        with progress(f"Loading {self.name}"):
            return plait.load(path)

    def _cached(self, file: str) -> Path | None:
        path = huggingface_hub.try_to_load_from_cache(self.repo, file, revision=self.revision)
        return Path(path) if isinstance(path, str) else None

    def _download(self, file: str) -> Path:
        say(f"Fetching {replace(self, file=file)}")
        return Path(huggingface_hub.hf_hub_download(self.repo, file, revision=self.revision))

    def _choose_file(self, refresh: bool) -> str:
        if not refresh and (cached := next(filter(self._cached, _USUAL_FILES), None)):
            return cached
        files = huggingface_hub.list_repo_files(self.repo, revision=self.revision)
        models = [
            file for file in files if file.endswith(".onnx") or _paddle_weights(file) in files
        ]
        if usual := next((file for file in _USUAL_FILES if file in models), None):
            return usual
        if not models:
            raise plait.ModelError(f"{self} has no .onnx file and no Paddle program")
        if len(models) > 1:
            raise plait.ModelError(
                f"{self} has {len(models)} models; add one of them, such as "
                + " or ".join(f"/{file}" for file in models[:5])
            )
        return models[0]

    def _download_external_data(self, file: str, path: Path) -> bool:
        """Says whether anything was missing. It comes from the commit that `path` came from."""
        missing = [
            location
            for location in sorted(_external_locations(path))
            if not location.startswith(("/", "..")) and not (path.parent / location).exists()
        ]
        pinned = replace(self, revision=path.parents[len(PurePosixPath(file).parts) - 1].name)
        with self._explained():
            for location in missing:
                pinned._download(posixpath.join(posixpath.dirname(file), location))
        return bool(missing)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The hub client's errors run to many lines and share no base class."""
        try:
            yield
        except plait.PlaitError:
            raise
        except Exception as error:
            errors = huggingface_hub.errors
            causes = (
                (errors.GatedRepoError, "it is gated; ask for access and set HF_TOKEN"),
                (errors.RepositoryNotFoundError, "no such repository (if private, set HF_TOKEN)"),
                (errors.RevisionNotFoundError, "no such revision"),
                (errors.LocalEntryNotFoundError, "the hub refused it or is out of reach"),
                (errors.EntryNotFoundError, "the repository lacks this file or its external data"),
            )
            known = (cause for kind, cause in causes if isinstance(error, kind))
            cause = next(known, " ".join(str(error).split()))
            raise plait.ModelError(f"cannot fetch {self}: {cause}") from error


def cache_folder() -> Path:
    return Path(huggingface_hub.constants.HF_HUB_CACHE)


def _paddle_weights(file: str) -> str | None:
    stem, suffix = posixpath.splitext(file)
    return f"{stem}.pdiparams" if suffix in (".json", ".pdmodel") else None


def _external_locations(path: Path) -> set[str]:
    if weights := _paddle_weights(path.name):
        return {weights}
    import onnx
    from google.protobuf.message import DecodeError, Message

    try:
        pending: list[Any] = [onnx.load(path, format="protobuf", load_external_data=False)]
    except DecodeError:
        return set()
    locations = set()
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):
            locations |= {entry.value for entry in message.external_data if entry.key == "location"}
            continue
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if isinstance(value, Message) else value
    return set(map(posixpath.normpath, locations))
