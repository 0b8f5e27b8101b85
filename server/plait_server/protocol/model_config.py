"""A model's settings in the form of Triton's model configuration extension."""

from typing import Any

from pydantic import BaseModel, Field

from plait_server.config.schema import ModelConfig, Tensor
from plait_server.protocol.schemas import TensorMetadata
from plait_server.served import ServedModel


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int] = Field(description="Without the batch axis, if `max_batch_size` is above 0.")
    is_shape_tensor: bool = False


class InputConfig(TensorConfig):
    format: str
    optional: bool


class InstanceGroup(BaseModel):
    kind: str
    count: int = 1
    gpus: list[int]


class Parameter(BaseModel):
    string_value: str


class ConfigReply(BaseModel):
    name: str
    platform: str
    backend: str = "plait"
    version_policy: dict[str, Any]
    max_batch_size: int = Field(description="Above 0, each tensor's first axis is the batch.")
    input: list[InputConfig]
    output: list[TensorConfig]
    instance_group: list[InstanceGroup]
    dynamic_batching: dict[str, Any]
    parameters: dict[str, Parameter]


def config_type(datatype: str) -> str:
    return "TYPE_STRING" if datatype == "BYTES" else f"TYPE_{datatype}"


def model_config(model: ServedModel) -> ConfigReply:
    def common(tensor: TensorMetadata) -> dict[str, Any]:
        dims = tensor.shape[1:] if model.max_batch_size else tensor.shape
        return {"name": tensor.name, "data_type": config_type(tensor.datatype), "dims": dims}

    interpreter = model.interpreter
    device, _, number = interpreter.place.partition(":")
    gpus = [] if device == "cpu" else [int(number or 0)]
    return ConfigReply(
        name=model.name,
        platform=model.metadata.platform,
        version_policy=_version_policy(model.config),
        max_batch_size=model.max_batch_size,
        input=[
            InputConfig(
                **common(tensor),
                format=model.config.inputs.get(spec.name, Tensor()).format,
                optional=spec.kind == "optional",
            )
            for tensor, spec in zip(model.metadata.inputs, model.inputs, strict=True)
        ],
        output=[TensorConfig(**common(tensor)) for tensor in model.metadata.outputs],
        instance_group=[InstanceGroup(kind="KIND_GPU" if gpus else "KIND_CPU", gpus=gpus)],
        dynamic_batching={"default_queue_policy": {"max_queue_size": model.max_queue_size}},
        parameters={
            "precision": Parameter(string_value=interpreter.precision),
            "threads": Parameter(string_value=str(interpreter.threads)),
        },
    )


def _version_policy(config: ModelConfig) -> dict[str, Any]:
    policy = config.versions
    if policy.specific:
        return {"specific": {"versions": policy.specific}}
    return {"latest": {"num_versions": policy.latest}} if policy.latest else {"all": {}}
