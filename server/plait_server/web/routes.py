"""What the server and its models tell about themselves."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

import plait
from plait_server.protocol.model_config import ConfigReply, model_config
from plait_server.protocol.model_stats import StatsReply, model_stats
from plait_server.protocol.schemas import Error, ModelMetadata, ServerMetadata
from plait_server.repository import ServedModel
from plait_server.sample import sample_request
from plait_server.statistics import ModelStatistics
from plait_server.web.context import Context, Model, Server
from plait_server.web.health import require_working_device

MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")

_EXTENSIONS = (
    "binary_tensor_data",
    "classification",
    "model_configuration",
    "schedule_policy",
    "statistics",
)


@dataclass(frozen=True)
class Runtime:
    """One model's builds and runs, and the caches that all models share."""

    model: plait.Report
    caches: dict[str, plait.CacheStats]
    disk_cache_bytes: int


server_routes = APIRouter(tags=["server"])
model_routes = APIRouter(tags=["models"], responses={404: {"model": Error}, 503: {"model": Error}})


@server_routes.get("/v2")
async def server_metadata(server: Server) -> ServerMetadata:
    control = ["model_repository"] if server.settings.allow_control else []
    return ServerMetadata(
        name="plait", version=metadata.version("plait"), extensions=[*_EXTENSIONS, *control]
    )


@server_routes.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
async def metrics(server: Server) -> Response:
    """Requests, times, caches and devices, in Prometheus's text format."""
    from plait_server.web.metrics import scrape  # keeps prometheus_client out of start-up

    return await scrape(server)


@server_routes.get("/v2/models/stats")
async def all_statistics(server: Server) -> StatsReply:
    """The statistics of every served version of every model."""
    repository = server.repository
    return await _statistics(server, [v for m in repository for v in repository.versions(m.name)])


@model_routes.get("/stats")
async def statistics(request: Request, model: Model, server: Server) -> StatsReply:
    """Requests, executions and their times, in Triton's form. Without a version: each one's."""
    is_one = "version" in request.path_params
    return await _statistics(server, [model] if is_one else server.repository.versions(model.name))


async def _statistics(server: Context, models: Iterable[ServedModel]) -> StatsReply:
    counted = (await server.figures.counters()).models
    keys = [(model.name, model.version) for model in models]
    return StatsReply(
        model_stats=[model_stats(*key, counted.get(key, ModelStatistics())) for key in keys]
    )


@model_routes.get("", response_model_exclude_none=True)
async def model_metadata(model: Model) -> ModelMetadata:
    return model.metadata


@model_routes.get("/config")
async def config(model: Model) -> ConfigReply:
    """The settings in force, in the form of Triton's `config.pbtxt`."""
    return model_config(model)


@model_routes.get("/ready")
async def model_ready(model: Model) -> dict[str, str | bool]:
    require_working_device()
    return {"name": model.name, "ready": True}


@model_routes.get("/runtime")
async def runtime(model: Model, server: Server) -> Runtime:
    """Builds with their steps, plans, arena sizes, run times and cache figures."""
    figures = server.figures
    report, counters = await figures.report(model.name, model.version), await figures.counters()
    return Runtime(report, counters.caches, await figures.disk_cache_bytes())


@model_routes.get("/sample")
def sample(model: Model) -> dict[str, Any]:
    """An infer request that this model answers."""
    document = sample_request(model)
    if document is None:
        raise HTTPException(404, f"no sample is known for {model.name!r}; see its metadata")
    return document
