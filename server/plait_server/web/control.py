"""Triton's model repository extension: the index, and loading and unloading by name."""

from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import BaseModel, Field

import plait
from plait_server.lifecycle.coordinator import LoadError
from plait_server.protocol.schemas import Error, IndexEntry
from plait_server.web.context import Server
from plait_server.web.options import described, read_options


class IndexOptions(BaseModel):
    ready: bool = Field(default=False, description="List only the models that are ready.")


class LoadOptions(BaseModel):
    parameters: dict[str, Any] | None = Field(
        default=None, description="`config` and `file:...` are refused: models come from disk."
    )


async def _require_control(request: Request, server: Server) -> None:
    if not server.settings.allow_control:
        raise HTTPException(403, "loading and unloading need a server started with --allow-control")
    # Any web page can make its reader's browser post to a server on loopback.
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise HTTPException(403, "another site's page may not load or unload models")


def _failures(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error} for status in statuses}


repository_routes = APIRouter(
    prefix="/v2/repository", tags=["repository"], responses=_failures(400, 413)
)
_CONTROLLED: dict[str, Any] = {
    "dependencies": [Depends(_require_control)],
    "responses": _failures(403, 404),
}


@repository_routes.post(
    "/index",
    response_model_exclude_none=True,
    openapi_extra=described(IndexOptions.model_json_schema()),
)
async def repository_index(request: Request, server: Server) -> list[IndexEntry]:
    """Each served version, and each other model with the reason that it is not served."""
    only_ready = (await read_options(request, IndexOptions)).ready
    can_load = server.settings.allow_control and not only_ready
    on_disk: list[str] = await server.coordinator("names") if can_load else []
    entries = [
        each for each in server.repository.index() if each.state == "READY" or not only_ready
    ]
    return entries + [
        IndexEntry(name=name, state="UNAVAILABLE", reason="not loaded")
        for name in on_disk
        if name not in server.repository.statuses
    ]


@repository_routes.post(
    "/models/{name}/load", openapi_extra=described(LoadOptions.model_json_schema()), **_CONTROLLED
)
async def load(request: Request, server: Server) -> dict[str, str]:
    """Loads or reloads a model of the server's sources. It answers once every worker serves it."""
    name = request.path_params["name"]
    for parameter in (await read_options(request, LoadOptions)).parameters or ():
        if parameter == "config" or parameter.startswith("file:"):
            raise plait.InputError(
                f"the parameter {parameter!r:.80} is not supported; change the model's files"
            )
    try:
        await server.coordinator("load", name)
    except LoadError as error:
        raise HTTPException(400, f"failed to load {name!r}: {error}") from None
    return {"name": name}


@repository_routes.post("/models/{name}/unload", **_CONTROLLED)
async def unload(request: Request, server: Server) -> dict[str, str]:
    """Requests in flight finish. The model then stays unloaded until it is loaded again."""
    name = request.path_params["name"]
    await server.coordinator("unload", name)
    return {"name": name}
