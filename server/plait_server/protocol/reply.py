"""Results become the body of an infer reply."""

import sys
from functools import lru_cache
from typing import Any

import orjson

from plait_server.protocol import binary, json_text
from plait_server.protocol.datatypes import TEXT, DType, datatype_of
from plait_server.protocol.messages import Reply, Request
from plait_server.protocol.signature import tensors_of


def encode(model: str, version: str, request: Request, results: dict[str, Any]) -> Reply:
    reply = encode_if_short(model, version, request, results, sys.maxsize)
    assert reply is not None
    return reply


def encode_if_short(
    model: str, version: str, request: Request, results: dict[str, Any], allowed: int
) -> Reply | None:
    """None if more than `allowed` elements would have to be written one by one."""
    parts, blobs, comma = [_opening(model, version)], [], b""
    for result, value in results.items():
        as_bytes = request.outputs.get(result, request.binary_by_default)
        for name, array in tensors_of(result, value):
            if (not as_bytes or array.dtype == TEXT) and (allowed := allowed - array.size) < 0:
                return None
            heading = _heading(name, array.dtype, array.shape)
            if as_bytes:
                blobs.append(binary.to_bytes(array))
                size = b'"parameters":{"binary_data_size":%d}}' % len(blobs[-1])
                parts += comma, heading, size
            else:
                parts += comma, heading, b'"data":', json_text.dump_elements(array), b"}"
            comma = b","
    parts.append(b'],"id":%b}' % orjson.dumps(request.id) if request.id else b"]}")
    return Reply(b"".join(parts), blobs)


@lru_cache(1024)
def _opening(model: str, version: str) -> bytes:
    return orjson.dumps({"model_name": model, "model_version": version})[:-1] + b',"outputs":['


@lru_cache(4096)
def _heading(name: str, dtype: DType, shape: tuple[int, ...]) -> bytes:
    members = {"name": name, "datatype": datatype_of(name, dtype), "shape": shape}
    return orjson.dumps(members)[:-1] + b","
