"""What a model's configuration can say. The fields of `ModelConfig` are `config.toml`'s keys."""

from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from plait_server.settings import Place, Precision


def _inside_folder(name: str) -> str:
    path = PurePath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("the file must lie in the model's folder")
    return str(path)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


FileName = Annotated[str, Field(min_length=1), AfterValidator(_inside_folder)]
Shape = list[Annotated[int, Field(ge=-1)]]
Count = Annotated[PositiveInt, BeforeValidator(_not_boolean)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class VersionPolicy(_Section):
    latest: Count | None = None
    all: Literal[True] | None = None
    specific: Annotated[list[Count], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if sum(rule is not None for rule in (self.latest, self.all, self.specific)) != 1:
            raise ValueError("give one of latest, all and specific")
        return self

    def choose(self, present: list[int]) -> list[int]:
        """In rising order. Specific versions are chosen even if they are absent."""
        if self.specific:
            return sorted(set(self.specific))
        return sorted(present)[-self.latest :] if self.latest else sorted(present)


class WarmUpInput(_Section):
    """`file` holds raw elements, as in a binary request: all of them, or one row's."""

    shape: list[NonNegativeInt]
    fill: Literal["zeros", "random"] = "zeros"
    file: FileName | None = None


class WarmUp(_Section):
    """One request, from a file that `plait run` could read or from made-up inputs."""

    file: FileName | None = None
    inputs: dict[str, WarmUpInput] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.inputs is None):
            raise ValueError("give one of file and inputs")
        return self


class Tensor(_Section):
    """What is expected of an input or output. A shape may fix dims that the model leaves open.

    With `reshape`, that is the model's shape, and `shape` the one that clients see.
    """

    datatype: str | None = None
    shape: Shape | None = None
    reshape: Shape | None = None
    format: Literal["FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW"] = "FORMAT_NONE"


class ModelConfig(_Section):
    """None leaves the choice to the server's options. A label file's name becomes its lines."""

    file: FileName | None = None
    place: Place | None = None
    precision: Precision | None = None
    threads: Count | None = None
    max_queue_size: Count | None = None
    max_batch_size: Annotated[NonNegativeInt, BeforeValidator(_not_boolean)] | None = None
    versions: VersionPolicy = Field(default_factory=lambda: VersionPolicy(latest=1))
    labels: dict[str, FileName | list[str]] = {}
    warmup: list[WarmUp] = []
    inputs: dict[str, Tensor] = {}
    outputs: dict[str, Tensor] = {}
