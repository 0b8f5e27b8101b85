"""Every route but infer."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

import plait
from plait_server.figures import Figures
from plait_server.protocol.model_stats import StatsReply, model_stats
from plait_server.protocol.schemas import Error, IndexEntry, ModelMetadata, ServerMetadata
from plait_server.repository import Repository, ServedModel
from plait_server.sample import sample_request

MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")


@dataclass(frozen=True)
class Runtime:
    """One model's builds and runs, and the caches that all models share."""

    model: plait.Report
    caches: dict[str, plait.CacheStats]
    disk_cache_bytes: int


async def _repository(request: Request) -> Repository:
    repository: Repository = request.app.state.repository
    return repository


async def _figures(request: Request) -> Figures:
    figures: Figures = request.app.state.figures
    return figures


Models = Annotated[Repository, Depends(_repository)]
AllWorkers = Annotated[Figures, Depends(_figures)]


async def _model(request: Request, models: Models) -> ServedModel:
    return models.find(request.path_params["name"], request.path_params.get("version"))


Model = Annotated[ServedModel, Depends(_model)]

server_routes = APIRouter(tags=["server"])
model_routes = APIRouter(tags=["models"], responses={404: {"model": Error}})


@server_routes.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("docs")


@server_routes.get("/v2/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@server_routes.get("/v2/health/ready")
async def ready() -> dict[str, bool]:
    """The server answers only once every model is loaded and built."""
    return {"ready": True}


@server_routes.get("/v2")
async def server_metadata() -> ServerMetadata:
    return ServerMetadata(
        name="plait",
        version=metadata.version("plait"),
        extensions=["binary_tensor_data", "statistics"],
    )


@server_routes.post("/v2/repository/index")
async def repository_index(models: Models) -> list[IndexEntry]:
    return [IndexEntry(name=model.name, version=model.version, state="READY") for model in models]


@server_routes.get("/metrics", response_class=Response)
async def metrics(figures: AllWorkers) -> Response:
    """Requests, times and caches, in Prometheus's text format."""
    from plait_server.web.metrics import scrape  # keeps prometheus_client out of start-up

    return await scrape(await figures.counters())


@server_routes.get("/v2/models/stats")
async def all_statistics(models: Models, figures: AllWorkers) -> StatsReply:
    """Every model's statistics."""
    return await _statistics(models, figures)


@model_routes.get("/stats")
async def statistics(model: Model, figures: AllWorkers) -> StatsReply:
    """Requests, executions and their times since the start, in Triton's form."""
    return await _statistics([model], figures)


async def _statistics(models: Iterable[ServedModel], figures: Figures) -> StatsReply:
    counted = (await figures.counters()).models
    return StatsReply(model_stats=[model_stats(m.name, m.version, counted[m.name]) for m in models])


@model_routes.get("", response_model_exclude_none=True)
async def model_metadata(model: Model) -> ModelMetadata:
    return model.metadata


@model_routes.get("/ready")
async def model_ready(model: Model) -> dict[str, str | bool]:
    return {"name": model.name, "ready": True}


@model_routes.get("/runtime")
async def runtime(model: Model, figures: AllWorkers) -> Runtime:
    """Builds with their steps, plans, arena sizes, run times and cache figures."""
    report, counters = await figures.report(model.name), await figures.counters()
    return Runtime(report, counters.caches, await asyncio.to_thread(plait.disk_cache_bytes))


@model_routes.get("/sample")
def sample(model: Model) -> dict[str, Any]:
    """An infer request that this model answers."""
    document = sample_request(model)
    if document is None:
        raise HTTPException(404, f"no sample is known for {model.name!r}; see its metadata")
    return document
