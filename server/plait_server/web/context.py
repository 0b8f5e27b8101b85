"""What routes can ask for."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from plait_server.figures import Figures
from plait_server.repository import Repository, ServedModel
from plait_server.settings import ServeSettings
from plait_server.workers.channel import Call


@dataclass(frozen=True)
class Context:
    settings: ServeSettings
    repository: Repository
    figures: Figures
    coordinator: Call


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Server = Annotated[Context, Depends(_context)]


async def _model(request: Request, server: Server) -> ServedModel:
    return server.repository.find(request.path_params["name"], request.path_params.get("version"))


Model = Annotated[ServedModel, Depends(_model)]
