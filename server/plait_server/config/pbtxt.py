"""Triton's `config.pbtxt`, turned into what a `config.toml` would hold."""

import re
from typing import Any

from google.protobuf import json_format, text_format

from plait import usable_cores
from plait_server.config.pbtxt_schema import ConfigMessage
from plait_server.protocol.datatypes import DTYPES
from plait_server.protocol.model_config import config_type

Section = dict[str, Any]

_ENGINES = ("onnxruntime_onnx", "onnxruntime", "onnx", "paddle", "fastdeploy", "openvino", "plait")
_DATATYPES = {config_type(datatype): datatype for datatype in DTYPES}
_UNKNOWN_FIELD = re.compile(r'Message type "[\w.]+" has no field named "(.*)"\.')


def parse(text: str) -> Section:
    """Raises `ValueError`. Settings that only tune Triton's own engines are passed over."""
    try:
        message = text_format.Parse(text, ConfigMessage())
    except text_format.ParseError as error:
        raise ValueError(_UNKNOWN_FIELD.sub(r"\1 is not supported", str(error))) from None
    config = json_format.MessageToDict(message, preserving_proto_field_name=True)
    _refuse_other_meanings(config)

    inputs, outputs = config.get("input", []), config.get("output", [])
    batch_size = config.get("max_batch_size", 0 if inputs or outputs else None)
    batch = [-1] if batch_size else []
    settings = {
        "file": config.get("default_model_filename") or None,
        "place": _place(config.get("instance_group", [])),
        "threads": _threads(config),
        "max_queue_size": _queue_policy(config).get("max_queue_size") or None,
        "max_batch_size": batch_size,
        "versions": _versions(config.get("version_policy", {})),
        "inputs": _tensors(inputs, batch),
        "outputs": _tensors(outputs, batch),
        "labels": {
            each["name"]: each["label_filename"] for each in outputs if each.get("label_filename")
        },
        "warmup": [_warm_up(each, bool(batch)) for each in config.get("model_warmup", [])],
    }
    return {key: value for key, value in settings.items() if value is not None}


def _refuse_other_meanings(config: Section) -> None:
    for key in ("platform", "backend"):
        if config.get(key) and config[key] not in _ENGINES:
            raise ValueError(f"{key} {config[key]!r} is not supported; Plait runs ONNX and Paddle")
    if config.get("model_transaction_policy", {}).get("decoupled"):
        raise ValueError("decoupled is not supported")
    if int(_queue_policy(config).get("default_timeout_microseconds", 0)):
        raise ValueError("default_timeout_microseconds is not supported; requests can set timeout")
    for tensor in (*config.get("input", []), *config.get("output", [])):
        if "name" not in tensor:
            raise ValueError("an input or output has no name")
        for flag in ("is_shape_tensor", "allow_ragged_batch"):
            if tensor.get(flag):
                raise ValueError(f"{flag} is not supported (tensor {tensor['name']!r})")


def _queue_policy(config: Section) -> Section:
    policy: Section = config.get("dynamic_batching", {}).get("default_queue_policy", {})
    return policy


def _place(groups: list[Section]) -> str | None:
    """The first GPU that any group names, since a model has one place."""
    for group in groups:
        if group.get("kind") == "KIND_GPU":
            return f"cuda:{group.get('gpus', [0])[0]}"
    return "cpu" if groups and all(group.get("kind") == "KIND_CPU" for group in groups) else None


def _threads(config: Section) -> int | None:
    """In Triton each instance has that many threads, and they all run at once."""
    values = {each.get("key"): each.get("value", {}) for each in config.get("parameters", [])}
    text = values.get("intra_op_thread_count", {}).get("string_value", "0").strip()
    if not text.isdecimal():
        raise ValueError(f"intra_op_thread_count is {text!r}, which is not a count")
    instances = sum(group.get("count") or 1 for group in config.get("instance_group", [{}]))
    return min(int(text) * instances, usable_cores()) or None


def _versions(policy: Section) -> Section | None:
    rules = {
        "latest": policy.get("latest", {}).get("num_versions", 0),
        "all": True,
        "specific": policy.get("specific", {}).get("versions", []),
    }
    return {rule: rules[rule] for rule in policy} or None


def _tensors(tensors: list[Section], batch: list[int]) -> Section:
    found: Section = {}
    for tensor in tensors:
        if tensor["name"] in found:
            raise ValueError(f"tensor {tensor['name']!r} is listed twice")
        reshape = tensor.get("reshape")
        found[tensor["name"]] = {
            "datatype": _DATATYPES.get(tensor.get("data_type", "")),
            "shape": [*batch, *tensor["dims"]] if "dims" in tensor else None,
            "reshape": None if reshape is None else [*batch, *reshape.get("shape", [])],
            "format": tensor.get("format", "FORMAT_NONE"),
        }
    return found


def _warm_up(sample: Section, is_batched: bool) -> Section:
    batch = [sample.get("batch_size") or 1] if is_batched else []
    inputs = {}
    for entry in sample.get("inputs", []):
        value = entry.get("value", {})
        file = value.get("input_data_file")
        inputs[entry.get("key")] = {
            "shape": [*batch, *value.get("dims", [])],
            "fill": "random" if value.get("random_data") else "zeros",
            "file": file and f"warmup/{file}",
        }
    return {"inputs": inputs}
