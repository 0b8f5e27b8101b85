"""The models that a server answers for."""

from collections.abc import Iterable, Iterator

import plait
from plait_server.served import ServedModel

__all__ = ["NotReadyError", "Repository", "ServedModel", "UnknownModelError"]


class UnknownModelError(plait.PlaitError):
    """No model is served under that name and version."""


class NotReadyError(plait.PlaitError):
    """The model is known, but it is still loading or has failed to load."""


class Repository:
    def __init__(self, models: Iterable[ServedModel]) -> None:
        self._models = {model.name: model for model in models}

    def __iter__(self) -> Iterator[ServedModel]:
        return iter(self._models.values())

    def find(self, name: str, version: str | None = None) -> ServedModel:
        # Triton's clients recognise these failures by their first words.
        model = self._models.get(name)
        if model is None:
            known = ", ".join(map(repr, self._models))
            raise UnknownModelError(f"Request for unknown model: {name!r:.200}; served: {known}")
        if version not in (None, model.version):
            raise UnknownModelError(
                f"Request for unknown model: {name!r} has no version {version!r:.40}"
            )
        return model
