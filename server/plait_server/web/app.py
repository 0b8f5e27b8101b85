"""The routes, put together."""

from importlib import metadata

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

import plait
from plait_server.figures import Figures
from plait_server.repository import Repository
from plait_server.web.errors import error_response
from plait_server.web.infer import InferRoute
from plait_server.web.openapi import describe
from plait_server.web.routes import MODEL_PATHS, model_routes, server_routes


def create_app(repository: Repository, figures: Figures, max_body_size: int) -> ASGIApp:
    api = FastAPIOffline(
        title="Plait",
        summary="The Open Inference Protocol (V2), with binary tensors.",
        version=metadata.version("plait"),
        redoc_url=None,
        exception_handlers=dict.fromkeys((HTTPException, plait.PlaitError, Exception), _on_error),
    )
    api.state.repository = repository
    api.state.figures = figures
    api.include_router(server_routes)
    for path in MODEL_PATHS:
        api.include_router(model_routes, prefix=path)

    def openapi(_: Request) -> Response:
        return JSONResponse(describe(api, repository))

    # Ahead of FastAPI's own route, which would make the document on the event loop.
    api.router.routes.insert(0, Route("/openapi.json", openapi, include_in_schema=False))
    return InferRoute(api, repository, max_body_size)


async def _on_error(_: Request, error: Exception) -> Response:
    return error_response(error)
