"""The models that a server answers for."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import plait
from plait_server.protocol.messages import Request
from plait_server.protocol.schemas import ModelMetadata
from plait_server.protocol.signature import feeds_from, metadata_of, require_declared
from plait_server.statistics import ModelStatistics


class UnknownModelError(plait.PlaitError):
    """No model is served under that name and version."""


class ServedModel:
    version = "1"

    def __init__(
        self,
        name: str,
        program: plait.Program,
        *,
        threads: int | None = None,
        allow_inspect: bool = False,
    ) -> None:
        self.name = name
        self.program = program
        self.sample: dict[str, Any] | None = None
        self.metadata = ModelMetadata(
            name=name,
            versions=[self.version],
            platform=program.format,
            inputs=[metadata_of(spec) for spec in program.inputs],
            outputs=[metadata_of(spec) for spec in program.outputs],
        )
        self.interpreter = plait.Interpreter(program, threads=threads)
        self.statistics = ModelStatistics()
        self._allow_inspect = allow_inspect
        self._inputs = dict.fromkeys(spec.name for spec in program.inputs)
        self._outputs = dict.fromkeys(spec.name for spec in program.outputs)

    def arguments(self, request: Request) -> tuple[dict[str, Any], list[str] | None]:
        """The feeds and the fetch list."""
        feeds = feeds_from(request.tensors, self.program)
        if not self._allow_inspect:  # inner values would give the weights away
            require_declared("input", feeds, self._inputs)
            require_declared("output", request.outputs, self._outputs)
        return feeds, list(request.outputs) if request.outputs else None

    def report(self) -> plait.Report:
        report = self.interpreter.report()
        if self._allow_inspect:
            return report
        builds = [
            replace(build, steps=tuple(map(self._anonymous, build.steps)))
            for build in report.builds
        ]
        return replace(report, builds=tuple(builds))

    def _anonymous(self, step: plait.StepReport) -> plait.StepReport:
        outputs = {
            name if name in self._outputs else f"%{step.index}.{position}": kind
            for position, (name, kind) in enumerate(step.outputs.items())
        }
        return replace(step, sources=(), outputs=outputs)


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
