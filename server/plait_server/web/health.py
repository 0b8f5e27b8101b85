"""Liveness and readiness. They need no key, so their replies name no model."""

from fastapi import APIRouter, HTTPException

import plait
from plait_server.protocol.schemas import Error
from plait_server.repository import UNLOADED
from plait_server.web.context import Server

health_routes = APIRouter(prefix="/v2/health", tags=["server"], responses={503: {"model": Error}})


def require_working_device() -> None:
    if plait.device_failure():
        raise HTTPException(503, "the device has failed, and this process is ending")


@health_routes.get("/live")
async def live() -> dict[str, bool]:
    """Answers while models load. It fails only if a restart is the cure."""
    require_working_device()
    return {"live": True}


@health_routes.get("/ready")
async def ready(server: Server) -> dict[str, bool]:
    """Start-up has ended and a model is ready. With --strict-readiness, none has failed."""
    require_working_device()
    repository = server.repository
    states = [status.state for status in repository.statuses.values() if status != UNLOADED]
    if not repository.has_started:
        raise HTTPException(503, "models are still loading")
    if "READY" not in states:
        raise HTTPException(503, "no model is ready")
    if server.settings.strict_readiness and "UNAVAILABLE" in states:
        raise HTTPException(503, "a model has failed to load; the repository index says why")
    return {"ready": True}
