"""JSON bodies of routes other than infer. Stock clients send them with any Content-Type or none."""

from typing import Any

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

import plait
from plait_server.protocol import json_text

_MOST_OPTIONS_BYTES = 64 * 1024


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            if len(body) + len(chunk) > limit:
                raise HTTPException(413, f"the body is larger than {limit} bytes")
            body += chunk
    except ClientDisconnect:
        raise plait.CancelledError("the client left") from None
    return bytes(body)


async def read_options[Body: BaseModel](request: Request, kind: type[Body]) -> Body:
    """An empty body gives the defaults."""
    body = await read_body(request, _MOST_OPTIONS_BYTES)
    try:
        return kind.model_validate(json_text.parse(body) if body.strip() else {})
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the body"
        raise plait.InputError(f"{place}: {fault['msg']}") from None


def described(schema: dict[str, Any], required: bool = False) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its own body."""
    content = {"application/json": {"schema": schema}}
    return {"requestBody": {"required": required, "content": content}}
