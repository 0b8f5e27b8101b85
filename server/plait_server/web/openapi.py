"""What FastAPI cannot see for itself: the infer route, and examples from the loaded models."""

import copy
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from plait_server.protocol.infer_schemas import InferRequest, InferResponse
from plait_server.repository import Repository, ServedModel
from plait_server.sample import sample_request
from plait_server.web.routes import MODEL_PATHS

_REFERENCE = "#/components/schemas/{model}"
_BINARY_BODY = {"schema": {"type": "string", "format": "binary"}}
_JSON_LENGTH = {
    "description": "With binary tensors: the length of the JSON that comes before their bytes.",
    "schema": {"type": "integer", "minimum": 0},
}
_FAILURES = {
    "400": "The request does not fit the model. The message names the tensor and the cause.",
    "404": "No such model or version.",
    "408": "The body stopped arriving.",
    "413": "The body is too large, as sent or once decompressed.",
    "500": "The run failed.",
    "501": "The body has an encoding other than gzip or deflate.",
    "503": "The queue is full, the request's timeout passed, or the model is not ready.",
}


def describe(api: FastAPI, repository: Repository) -> dict[str, Any]:
    """May run a model, to be sure of its example."""
    document = copy.deepcopy(api.openapi())
    _, schemas = models_json_schema(
        [(InferRequest, "validation"), (InferResponse, "validation")], ref_template=_REFERENCE
    )
    document["components"]["schemas"].update(schemas["$defs"])

    model = next(filter(sample_request, repository), None) or next(iter(repository), None)
    infer = {f"{path}/infer": {"post": _infer_operation(path, model)} for path in MODEL_PATHS}
    document["paths"] = infer | document["paths"]
    examples = {"name": model.name, "version": model.version} if model else {}
    for path, item in document["paths"].items():
        if parameters := [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            | ({"example": examples[name]} if examples else {})
            for name in ("name", "version")
            if f"{{{name}}}" in path
        ]:
            for operation in item.values():
                operation["parameters"] = parameters + operation.get("parameters", [])
    return document


def _infer_operation(path: str, model: ServedModel | None) -> dict[str, Any]:
    request = _json_body("InferRequest")
    if model and (sample := sample_request(model)):
        request["application/json"]["example"] = sample
    success = {
        "description": "The outputs that were asked for.",
        "headers": {"Inference-Header-Content-Length": _JSON_LENGTH},
        "content": _json_body("InferResponse") | {"application/octet-stream": _BINARY_BODY},
    }
    failures = {
        status: {"description": meaning, "content": _json_body("Error")}
        for status, meaning in _FAILURES.items()
    }
    return {
        "tags": ["infer"],
        "summary": "Infer",
        "operationId": "infer_version" if "{version}" in path else "infer",
        "description": "Runs a model. Tensors travel in the JSON or as raw bytes after it.",
        "parameters": [{"name": "Inference-Header-Content-Length", "in": "header"} | _JSON_LENGTH],
        "requestBody": {
            "required": True,
            "content": request | {"application/octet-stream": _BINARY_BODY},
        },
        "responses": {"200": success} | failures,
    }


def _json_body(schema: str) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(model=schema)}}}
