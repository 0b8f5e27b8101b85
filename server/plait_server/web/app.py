"""The routes, put together."""

from importlib import metadata
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Lifespan

import plait
from plait_server.console import console_routes
from plait_server.credentials import with_keys_read
from plait_server.repository import Repository
from plait_server.web import keys
from plait_server.web.access_log import AccessLog
from plait_server.web.context import Context
from plait_server.web.control import repository_routes
from plait_server.web.errors import error_response
from plait_server.web.health import health_routes
from plait_server.web.infer import InferRoute
from plait_server.web.inspection import inspection_routes
from plait_server.web.openapi import describe
from plait_server.web.routes import MODEL_PATHS, model_routes, server_routes


def create_app(context: Context, lifespan: Lifespan[FastAPI] | None = None) -> ASGIApp:
    api = FastAPIOffline(
        title="Plait",
        summary="The Open Inference Protocol (V2), with Triton's extensions.",
        version=metadata.version("plait"),
        redoc_url=None,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((HTTPException, plait.PlaitError, Exception), _on_error),
    )
    api.state.context = context
    for routes in (health_routes, server_routes, repository_routes):
        api.include_router(routes)
    for path in MODEL_PATHS:
        api.include_router(model_routes, prefix=path)
        api.include_router(inspection_routes, prefix=path)
    api.router.routes.extend(console_routes)
    # Ahead of FastAPI's own route, which would make the document on the event loop.
    api.router.routes.insert(0, Route("/openapi.json", _openapi, include_in_schema=False))

    settings = with_keys_read(context.settings)
    app: ASGIApp = InferRoute(api, context.repository, settings)
    if settings.api_key:
        app = keys.RequireKey(app, (key.get_secret_value() for key in settings.api_key))
    return AccessLog(app) if settings.access_log else app


def _openapi(request: Request) -> Response:
    """Its examples come from the models, so a client without a needed key gets none."""
    context: Context = request.app.state.context
    shown = context.repository if request.scope.get(keys.HAS_KEY, True) else Repository()
    document = describe(request.app, shown)
    if context.settings.needs_key:
        _describe_keys(document)
    return JSONResponse(document)


def _describe_keys(document: dict[str, Any]) -> None:
    document["components"]["securitySchemes"] = keys.SECURITY
    for path, item in document["paths"].items():
        for operation in () if keys.is_open(path) else item.values():
            operation["security"] = [{scheme: []} for scheme in keys.SECURITY]
            operation["responses"]["401"] = {"description": "The API key is missing or wrong."}


async def _on_error(request: Request, error: Exception) -> Response:
    return error_response(error, request.scope)
