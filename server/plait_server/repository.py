"""The models that one process answers for, and the state of those that it cannot."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import plait
from plait_server.protocol.schemas import IndexEntry, State
from plait_server.served import ServedModel
from plait_server.statistics import ModelStatistics

__all__ = ["NotReadyError", "Repository", "ServedModel", "Status", "UnknownModelError"]


class UnknownModelError(plait.PlaitError):
    """No model is served under that name and version."""


class NotReadyError(plait.PlaitError):
    """The model is known, but it is still loading or has failed to load."""


@dataclass(frozen=True)
class Status:
    """`reason` is fit for clients. A ready model has one if its last reload failed."""

    state: State
    reason: str | None = None


LOADING, READY = Status("LOADING"), Status("READY")
UNLOADED = Status("UNAVAILABLE", "unloaded")


class Repository:
    """Changed only on the event loop, so a request finds the old versions or the new ones."""

    def __init__(self, models: Iterable[ServedModel] = ()) -> None:
        self.has_started = False
        """Whether every model has had its first try at loading."""
        self.statuses: dict[str, Status] = {}
        self.statistics: dict[str, dict[str, ModelStatistics]] = {}
        """By name and version. They outlast reloads, so that counters never fall."""
        self._versions: dict[str, dict[str, ServedModel]] = {}
        self._latest: dict[str, ServedModel] = {}
        for model in models:
            self.serve(model.name, [model])

    def __iter__(self) -> Iterator[ServedModel]:
        """The latest version of each model that is ready, as they are now."""
        return iter(list(self._latest.values()))

    def versions(self, name: str) -> list[ServedModel]:
        return list(self._versions.get(name, {}).values())

    def find(self, name: str, version: str | None = None) -> ServedModel:
        model = self._latest.get(name)
        if model is None:
            raise self._absence(name)
        if version is not None and (model := self._versions[name].get(version)) is None:
            raise UnknownModelError(
                f"Request for unknown model: {name!r} has no version {version!r:.40}"
            )
        return model

    def serve(self, name: str, models: Sequence[ServedModel]) -> None:
        """These versions, oldest first, take the place of all others."""
        counted = self.statistics.setdefault(name, {})
        for model in models:
            model.statistics = counted.setdefault(model.version, model.statistics)
            model.metadata.versions = [each.version for each in models]
        self._versions[name] = {model.version: model for model in models}
        self._latest[name] = models[-1]
        self.statuses[name] = READY

    def remove(self, name: str) -> None:
        for table in (self._latest, self._versions, self.statistics, self.statuses):
            table.pop(name, None)

    def index(self) -> list[IndexEntry]:
        return [
            IndexEntry(name=name, version=version, state=status.state, reason=status.reason)
            for name, status in sorted(self.statuses.items())
            for version in self._versions.get(name) or [None]
        ]

    def _absence(self, name: str) -> plait.PlaitError:
        # Triton's clients recognise an unknown model by these first words.
        status = self.statuses.get(name)
        if status is None:
            known = ", ".join(map(repr, self._latest)) or "none"
            return UnknownModelError(f"Request for unknown model: {name!r:.200}; served: {known}")
        if status == UNLOADED:
            return UnknownModelError(f"Request for unknown model: {name!r} has been unloaded")
        return NotReadyError(f"model {name!r} is not ready: {status.reason or 'it is loading'}")
