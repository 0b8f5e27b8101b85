"""Every failure becomes a status and `{"error": ...}`."""

import asyncio
import concurrent.futures
import json

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Scope

import plait
from plait_server import logs
from plait_server.repository import NotReadyError, UnknownModelError
from plait_server.workers.channel import WorkerError

CLIENT_LEFT = 499

_STATUSES: tuple[tuple[type[Exception], int], ...] = (
    (UnknownModelError, 404),
    (plait.InputError, 400),
    (plait.DeadlineError, 503),
    (NotReadyError, 503),
    (WorkerError, 503),
    (plait.CancelledError, CLIENT_LEFT),
    (concurrent.futures.CancelledError, CLIENT_LEFT),
    (plait.PlaitError, 500),
)


def error_response(error: BaseException, scope: Scope | None = None) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, asyncio.CancelledError):  # the time for draining has run out
        status, message = 503, "the server stopped before it could answer"
    elif known := next((status for kind, status in _STATUSES if isinstance(error, kind)), None):
        status, message = known, str(error)
    else:  # its text may hold paths, so it goes only to the log
        status, message = 500, "internal error; the server's log has the details"
    if status == 500:
        logs.logger.error("a request failed", exc_info=error, extra=scope and logs.about(scope))
    return Response(json.dumps({"error": message}), status, headers, "application/json")
