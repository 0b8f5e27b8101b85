"""The console: static files that hold no data, and call the API as any client would."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_FILES = Path(__file__).with_name("static")
# Names come from model files, so the browser is told to refuse any markup made from a string.
_POLICY = (
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
# Without no-cache, a browser could mix the scripts of two releases.
_HEADERS = {"content-security-policy": _POLICY, "cache-control": "no-cache"}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


async def _page(_: Request) -> Response:
    return FileResponse(_FILES / "index.html", headers=_HEADERS)


console_routes: list[BaseRoute] = [
    Route("/", _page, include_in_schema=False),
    Mount("/console", _Files(directory=_FILES)),
]
