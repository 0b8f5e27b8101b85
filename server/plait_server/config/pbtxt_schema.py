"""The part of Triton's `ModelConfig` message that Plait obeys or can safely pass over.

Text format goes by names, so field numbers do not matter. What is absent here is refused by the
parser, by name.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from plait_server.protocol.datatypes import DTYPES
from plait_server.protocol.model_config import config_type

_ENUMS = {
    "DataType": ["TYPE_INVALID", *map(config_type, DTYPES)],
    "Format": ["FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW"],
    "Kind": ["KIND_AUTO", "KIND_GPU", "KIND_CPU", "KIND_MODEL"],
    "Priority": ["PRIORITY_DEFAULT", "PRIORITY_MAX", "PRIORITY_MIN"],
    "TimeoutAction": ["REJECT", "DELAY"],
}

# Each field is NAME:TYPE, and a star marks a repeated one. A map is its repeated entries.
_TENSOR = "name:string data_type:DataType dims:int64* reshape:Reshape is_shape_tensor:bool"
_MESSAGES = {
    "ModelConfig": """
        name:string platform:string backend:string max_batch_size:int32 input:Input* output:Output*
        version_policy:VersionPolicy default_model_filename:string instance_group:InstanceGroup*
        dynamic_batching:DynamicBatching parameters:Parameter* model_warmup:Warmup*
        optimization:Optimization response_cache:Switch metric_tags:Pair*
        model_transaction_policy:TransactionPolicy""",
    "Input": f"{_TENSOR} format:Format optional:bool allow_ragged_batch:bool",
    "Output": f"{_TENSOR} label_filename:string",
    "Reshape": "shape:int64*",
    "VersionPolicy": "latest:Latest all:All specific:Specific",
    "Latest": "num_versions:uint32",
    "All": "",
    "Specific": "versions:int64*",
    "InstanceGroup": """
        name:string kind:Kind count:int32 gpus:int32* profile:string* host_policy:string
        rate_limiter:RateLimiter""",
    "RateLimiter": "resources:Resource* priority:uint32",
    "Resource": "name:string global:bool count:uint32",
    "DynamicBatching": """
        preferred_batch_size:int32* max_queue_delay_microseconds:uint64 preserve_ordering:bool
        priority_levels:uint64 default_priority_level:uint64 default_queue_policy:QueuePolicy""",
    "QueuePolicy": """
        max_queue_size:uint32 timeout_action:TimeoutAction default_timeout_microseconds:uint64
        allow_timeout_override:bool""",
    "Parameter": "key:string value:ParameterValue",
    "ParameterValue": "string_value:string",
    "Warmup": "name:string batch_size:uint32 count:uint32 inputs:WarmupEntry*",
    "WarmupEntry": "key:string value:WarmupInput",
    "WarmupInput": """
        data_type:DataType dims:int64* zero_data:bool random_data:bool input_data_file:string""",
    "Optimization": """
        graph:Level priority:Priority cuda:Cuda execution_accelerators:Accelerators
        input_pinned_memory:Switch output_pinned_memory:Switch eager_batching:bool
        gather_kernel_buffer_threshold:uint32""",
    "Level": "level:int32",
    "Cuda": "graphs:bool busy_wait_events:bool output_copy_stream:bool",
    "Accelerators": "gpu_execution_accelerator:Accelerator* cpu_execution_accelerator:Accelerator*",
    "Accelerator": "name:string parameters:Pair*",
    "TransactionPolicy": "decoupled:bool",
    "Switch": "enable:bool",
    "Pair": "key:string value:string",
}


def _config_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="triton.proto", package="triton")
    for name, members in _ENUMS.items():
        values = [{"name": member, "number": number} for number, member in enumerate(members)]
        file.enum_type.add(name=name, value=values)
    for name, fields in _MESSAGES.items():
        file.message_type.add(name=name, field=[_field(*f) for f in enumerate(fields.split(), 1)])
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())[
        "triton.ModelConfig"
    ]


def _field(number: int, text: str) -> dict[str, object]:
    name, kind = text.removesuffix("*").split(":")
    label = "LABEL_REPEATED" if text.endswith("*") else "LABEL_OPTIONAL"
    field: dict[str, object] = {"name": name, "number": number, "label": label}
    if kind.islower():
        return field | {"type": f"TYPE_{kind.upper()}"}
    category = "TYPE_ENUM" if kind in _ENUMS else "TYPE_MESSAGE"
    return field | {"type": category, "type_name": f".triton.{kind}"}


ConfigMessage: Any = _config_class()
