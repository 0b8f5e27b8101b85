"""One version of a model, as requests see it."""

from dataclasses import replace
from typing import Any

import plait
from plait_server.config import signature
from plait_server.config.reshape import with_reshapes
from plait_server.config.schema import ModelConfig
from plait_server.protocol.messages import Request
from plait_server.protocol.schemas import ModelMetadata
from plait_server.protocol.signature import feeds_from, metadata_of, require_declared
from plait_server.settings import ServeSettings, Settings
from plait_server.statistics import ModelStatistics


class ServedModel:
    """A request holds on to the one it found, so a reload changes nothing under it."""

    def __init__(
        self,
        name: str,
        program: plait.Program,
        settings: Settings | None = None,
        config: ModelConfig | None = None,
        version: str = "1",
    ) -> None:
        serving = (
            settings if isinstance(settings, ServeSettings) else ServeSettings.model_construct()
        )
        settings, config = settings or serving, config or ModelConfig()
        self.name, self.version, self.config, self.program_as_read = name, version, config, program
        self.program = program = with_reshapes(program, config)
        self.sample: dict[str, Any] | None = None
        self.statistics = ModelStatistics()

        inputs, outputs = signature.configured_signature(program, config)
        self.labels = signature.labels_by_output(outputs, config)
        self.max_batch_size = signature.max_batch_size(inputs, outputs, config)
        self.max_queue_size = config.max_queue_size or serving.max_queue_size
        self.inputs = inputs
        self.metadata = ModelMetadata(
            name=name,
            versions=[version],
            platform=program.format,
            inputs=list(map(metadata_of, inputs)),
            outputs=list(map(metadata_of, outputs)),
        )
        self.interpreter = plait.Interpreter(
            program,
            max(1, config.threads // serving.workers) if config.threads else settings.threads,
            config.place or settings.place,
            precision=config.precision or settings.precision,
        )
        self._allow_inspect = serving.allow_inspect
        self._inputs = dict.fromkeys(spec.name for spec in inputs)
        self._outputs = dict.fromkeys(spec.name for spec in outputs)
        self.default_fetch = list(self._outputs) if config.outputs else None
        self.takes_batches = bool(config.max_batch_size)
        """Only a configuration makes it so. An inferred `max_batch_size` is a hint for clients."""

    def arguments(self, request: Request) -> tuple[dict[str, Any], list[str] | None]:
        """The feeds and the fetch list."""
        feeds = feeds_from(request.tensors, self.program)
        if not self._allow_inspect:  # inner values would give the weights away
            require_declared("input", feeds, self._inputs)
            require_declared("output", request.outputs, self._outputs)
        if self.takes_batches and (rows := self.rows(request)) > self.max_batch_size:
            raise plait.InputError(
                f"the batch has {rows} rows, but max_batch_size is {self.max_batch_size}"
            )
        return feeds, list(request.outputs) if request.outputs else self.default_fetch

    def rows(self, request: Request) -> int:
        """The batch size, for a model that takes batches: its inputs' longest first axis."""
        tensors = request.tensors
        return max((len(a) for n, a in tensors.items() if a.ndim and n in self._inputs), default=1)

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
