"""API keys, as middleware that a server without them leaves out."""

import hashlib
from collections.abc import Iterable

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from plait_server.web.errors import error_response

HAS_KEY = "plait.has_key"
"""In the scope of a request that gave a right key."""

SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}

# Probes, and pages that hold nothing about the models.
_OPEN_PATHS = {"/", "/docs", "/openapi.json", "/v2/health/live", "/v2/health/ready"}
_OPEN_FOLDERS = ("/console/", "/static-offline-docs/")


class RequireKey:
    def __init__(self, app: ASGIApp, keys: Iterable[str]) -> None:
        self._app = app
        self._digests = {_digest(key.encode()) for key in keys}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope[HAS_KEY] = not self._digests.isdisjoint(map(_digest, _offered(scope)))
            if not scope[HAS_KEY] and not is_open(_own_path(scope)):
                refusal = HTTPException(
                    401,
                    "send an API key, as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'",
                    {"www-authenticate": "Bearer"},
                )
                await error_response(refusal)(scope, receive, send)
                return
        await self._app(scope, receive, send)


def is_open(path: str) -> bool:
    return path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS)


def _own_path(scope: Scope) -> str:
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def _offered(scope: Scope) -> Iterable[bytes]:
    for name, value in scope["headers"]:
        if name == b"x-api-key":
            yield value.strip()
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            yield value[7:].strip()


def _digest(key: bytes) -> bytes:
    """Comparing digests takes a time that says nothing about a key."""
    return hashlib.sha256(key).digest()
