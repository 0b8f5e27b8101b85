"""The body of an infer request becomes tensors and a fetch list."""

import math
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from plait import InputError, TensorSpec
from plait_server.protocol import binary, elements, envelope, json_text, long_data, plain
from plait_server.protocol.datatypes import TEXT, Array, dtype_of
from plait_server.protocol.infer_schemas import InferRequest, RequestInput, RequestParameters
from plait_server.protocol.limits import MAX_STRINGS
from plait_server.protocol.messages import Request

_NO_BYTES = memoryview(b"")
_DEFAULTS = RequestParameters()


def decode(body: bytes, json_length: int | None, inputs: Sequence[TensorSpec]) -> Request:
    """`json_length` is where binary tensors start, if the client said so."""
    if json_length is None:
        text, blobs = body, _NO_BYTES
    elif json_length == 0:
        return _from_raw_tensor(body, inputs)
    elif json_length > len(body):
        raise InputError(
            f"Inference-Header-Content-Length is {json_length}, but the body has {len(body)} bytes"
        )
    else:
        text, blobs = body[:json_length], memoryview(body)[json_length:]
    if len(text) > long_data.PIECE_BYTES:
        return from_document(envelope.parse(text), blobs)
    return plain.decode(text, blobs) or from_document(json_text.parse(text), blobs)


def from_document(document: Any, blobs: memoryview = _NO_BYTES) -> Request:
    try:
        message = InferRequest.model_validate(document)
    except ValidationError as error:
        raise InputError(_explain(error, document)) from None
    parameters = message.parameters or _DEFAULTS
    return Request(
        _tensors(message.inputs, blobs),
        _outputs(message, parameters.binary_data_output),
        parameters.binary_data_output,
        message.id,
        parameters.timeout / 1e6 or None,
        parameters.priority,
        _classes(message),
    )


def _tensors(inputs: list[RequestInput], blobs: memoryview) -> dict[str, Array]:
    tensors: dict[str, Array] = {}
    strings = 0
    for tensor in inputs:
        if tensor.name in tensors:
            raise InputError(f"input {tensor.name!r} is given twice")
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        try:
            dtype = dtype_of(tensor.datatype)
            if dtype == TEXT and (strings := strings + math.prod(tensor.shape)) > MAX_STRINGS:
                raise InputError(f"a request may hold at most {MAX_STRINGS} strings")
            if (size is None) == (tensor.data is None):
                raise InputError("give exactly one of data and parameters.binary_data_size")
            if isinstance(tensor.data, long_data.LongData):
                tensors[tensor.name] = tensor.data.to_array(dtype, tensor.shape)
            elif size is None:
                tensors[tensor.name] = elements.to_array(tensor.data, dtype, tensor.shape)
            elif size > len(blobs):
                raise InputError(f"binary_data_size is {size}, but {len(blobs)} bytes are left")
            else:
                tensors[tensor.name] = binary.from_bytes(blobs[:size], dtype, tensor.shape)
                blobs = blobs[size:]
        except InputError as error:
            raise InputError(f"input {tensor.name!r}: {error}") from None
    if blobs:
        raise InputError(f"the last {len(blobs)} bytes of the body belong to no input")
    return tensors


def _outputs(message: InferRequest, binary_by_default: bool) -> dict[str, bool]:
    outputs: dict[str, bool] = {}
    for output in message.outputs or ():
        if output.name in outputs:
            raise InputError(f"output {output.name!r} is asked for twice")
        outputs[output.name] = binary_by_default
        if parameters := output.parameters:
            if getattr(parameters, "shared_memory_region", None):
                raise InputError(f"output {output.name!r}: shared_memory_region is not supported")
            if parameters.binary_data is not None:
                outputs[output.name] = parameters.binary_data
    return outputs


def _classes(message: InferRequest) -> dict[str, int]:
    return {
        output.name: output.parameters.classification
        for output in message.outputs or ()
        if output.parameters and output.parameters.classification
    }


def _from_raw_tensor(body: bytes, inputs: Sequence[TensorSpec]) -> Request:
    """With no JSON, the body is the one input, and its length gives the one dynamic dim."""
    match inputs:
        case [TensorSpec(name, dtype, shape)] if (
            dtype is not None
            and dtype != TEXT
            and shape is not None
            and sum(not isinstance(dim, int) for dim in shape) <= 1
        ):
            stride = dtype.itemsize * math.prod(dim for dim in shape if isinstance(dim, int))
            dims = [dim if isinstance(dim, int) else len(body) // max(stride, 1) for dim in shape]
            try:
                array = binary.from_bytes(memoryview(body), dtype, dims)
            except InputError as error:
                raise InputError(f"input {name!r}: {error}") from None
            return Request({name: array}, binary_by_default=True)
    raise InputError(
        "a request with no JSON needs a model with one numeric input of at most one dynamic dim"
    )


def _explain(error: ValidationError, document: Any) -> str:
    """The first fault, under the tensor's name where it has one."""
    fault = error.errors()[0]
    subject, path = "request", fault["loc"]
    match path:
        case ():
            return 'the request must be a JSON object with an "inputs" list'
        case ("inputs" | "outputs" as section, int(index), _, *_) if (
            "name" in document[section][index]
        ):
            subject, path = f"{section[:-1]} {document[section][index]['name']!r:.200}", path[2:]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]
    cause = {"missing": "is missing", "model_type": "should be an object"}.get(
        fault["type"], fault["msg"].removeprefix("Input ").removeprefix("List ")
    )
    return f"{subject}: {place} {cause.replace(' after validation', '')}"
