"""Results become the body of an infer reply."""

from dataclasses import dataclass
from typing import Any

import orjson

from plait_server.protocol import binary, json_text
from plait_server.protocol.datatypes import datatype_of
from plait_server.protocol.request import Request
from plait_server.protocol.signature import tensors_of


@dataclass(slots=True)
class Reply:
    """The JSON, and the binary tensors that follow it as views of the results."""

    json: bytes
    blobs: list[bytes | memoryview]


def encode(model: str, version: str, request: Request, results: dict[str, Any]) -> Reply:
    outputs, blobs = [], []
    for result, value in results.items():
        as_bytes = request.outputs.get(result, request.binary_by_default)
        for name, array in tensors_of(result, value):
            datatype = datatype_of(name, array.dtype)
            output: dict[str, Any] = {"name": name, "datatype": datatype, "shape": array.shape}
            if as_bytes:
                blobs.append(binary.to_bytes(array))
                output["parameters"] = {"binary_data_size": len(blobs[-1])}
            else:
                output["data"] = json_text.dump_elements(array)
            outputs.append(output)
    message = {"model_name": model, "model_version": version, "outputs": outputs}
    if request.id:
        message["id"] = request.id
    return Reply(orjson.dumps(message), blobs)
