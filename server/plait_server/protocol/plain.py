"""Requests in their plainest spelling, read and checked in one pass by msgspec.

This is only a short cut. Whatever it doubts goes to `request.from_document`, which knows the other
spellings and words every error.
"""

import struct
from typing import Annotated, Any, ClassVar, Union

import msgspec
import numpy as np

from plait import InputError
from plait_server.protocol import binary
from plait_server.protocol.datatypes import DTYPES, Array, DType
from plait_server.protocol.limits import MAX_ID_LENGTH, MAX_RANK
from plait_server.protocol.messages import Request

_Count = Annotated[int, msgspec.Meta(ge=0)]

# `struct` refuses a number beyond its code's range, where NumPy would make it infinite.
_STRUCT_CODES = {
    "BOOL": "?",
    **dict(zip(("INT8", "INT16", "INT32", "INT64"), "bhiq", strict=True)),
    **dict(zip(("UINT8", "UINT16", "UINT32", "UINT64"), "BHIQ", strict=True)),
    "FP32": "f",
    "FP64": "d",
}
_ELEMENTS = {"b": list[bool], "i": list[int], "u": list[int], "f": list[float]}


class _Object(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    pass


class _InputParameters(_Object):
    binary_data_size: _Count


class _Input(_Object, tag_field="datatype"):
    """A subclass for each datatype says what its `data` may hold."""

    dtype: ClassVar[DType]
    layout: ClassVar[str]

    name: str
    shape: Annotated[list[_Count], msgspec.Meta(max_length=MAX_RANK)]
    data: Any = None
    parameters: _InputParameters | None = None


class _OutputParameters(_Object):
    binary_data: bool


class _Output(_Object):
    name: str
    parameters: _OutputParameters | None = None


class _Parameters(_Object):
    binary_data_output: bool = False
    timeout: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    priority: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0


def _input_of(datatype: str, code: str) -> type:
    dtype = DTYPES[datatype]
    return msgspec.defstruct(
        datatype,
        [("data", _ELEMENTS[dtype.kind] | None, None)],
        bases=(_Input,),
        tag=datatype,
        namespace={"dtype": dtype, "layout": f"<%d{code}"},
    )


_AnyInput: Any = Union[*map(_input_of, _STRUCT_CODES, _STRUCT_CODES.values(), strict=True)]


class _Message(_Object):
    inputs: list[_AnyInput]
    id: Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH)] | None = None
    outputs: tuple[_Output, ...] = ()
    parameters: _Parameters | None = None


_parse = msgspec.json.Decoder(_Message).decode
_DEFAULTS = _Parameters()
_DOUBTS = (InputError, ValueError, TypeError, OverflowError, RecursionError, struct.error)


def decode(text: bytes, blobs: memoryview) -> Request | None:
    tensors: dict[str, Array] = {}
    used = 0
    try:
        message = _parse(text)
        for tensor in message.inputs:
            if tensor.parameters is None:
                packed = struct.pack(tensor.layout % len(tensor.data), *tensor.data)
                array = np.ndarray(tensor.shape, tensor.dtype, packed)
                if array.size != len(tensor.data):
                    return None
            elif tensor.data is None:
                start, used = used, used + tensor.parameters.binary_data_size
                array = binary.from_bytes(blobs[start:used], tensor.dtype, tensor.shape)
            else:
                return None
            tensors[tensor.name] = array
    except _DOUBTS:
        return None

    parameters = message.parameters or _DEFAULTS
    as_bytes = parameters.binary_data_output
    outputs = {}
    for output in message.outputs:
        outputs[output.name] = output.parameters.binary_data if output.parameters else as_bytes
    if (len(tensors), len(outputs), used) != (
        len(message.inputs),
        len(message.outputs),
        len(blobs),
    ):
        return None
    timeout = parameters.timeout / 1e6 or None
    return Request(tensors, outputs, as_bytes, message.id, timeout, parameters.priority)
