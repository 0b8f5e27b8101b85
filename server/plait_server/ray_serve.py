"""The server's app as autoscaled Ray Serve replicas. Needs the `ray` extra.

serve run plait_server.ray_serve:app sources=/models
"""

import asyncio
from typing import Any

import ray
from ray import serve
from starlette.types import ASGIApp, Message

from plait_server.service import make_app
from plait_server.settings import ServeSettings

# Ray owns the port, the processes and the logs, and a load or unload would reach just one replica.
_NOT_UNDER_RAY = {
    *("host", "port", "tls_cert", "tls_key", "workers", "drain_seconds", "log_format"),
    "allow_control",
}


def app(arguments: dict[str, Any]) -> serve.Application:
    """Takes `sources`, a list or a single one, and options of `plait serve` by their names."""
    options = dict(arguments)
    given = options.pop("sources", [])
    sources = [given] if isinstance(given, str) else given
    if refused := sorted(options.keys() & _NOT_UNDER_RAY):
        raise ValueError(f"these options do not apply under Ray Serve: {', '.join(refused)}")
    settings = ServeSettings(**options)  # a mistake is reported here, and not by each replica
    deployment = serve.deployment(
        serve.ingress()(_Replica),
        name="Plait",
        ray_actor_options={"num_cpus": 1},
        # Only requests that have reached a replica can be plaited, and Ray's own default is 5.
        max_ongoing_requests=64,
        autoscaling_config={"min_replicas": 1, "max_replicas": 8, "target_ongoing_requests": 16},
        logging_config={"enable_access_log": settings.access_log},
    )
    application: serve.Application = deployment.bind(sources, options)
    return application


def _share() -> dict[str, Any]:
    """Ray reserves cores but does not enforce them, and shows a replica its own GPUs first."""
    context: Any = ray.get_runtime_context()
    assigned = context.get_assigned_resources()
    return {
        "threads": max(1, int(assigned.get("CPU", 1))),
        "place": "cuda" if assigned.get("GPU") else "cpu",
    }


class _Replica:
    def __init__(self, sources: list[str], options: dict[str, Any]) -> None:
        settings = ServeSettings(**(_share() | options), workers=1, allow_control=False)
        self._plait = make_app(sources, settings)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._plait

    async def check_health(self) -> None:
        """Ray replaces a replica that raises here, as after a fatal error on its GPU."""
        request: asyncio.Queue[Message] = asyncio.Queue()
        reply: asyncio.Queue[Message] = asyncio.Queue()
        request.put_nowait({"type": "http.request"})
        scope = {"type": "http", "method": "GET", "path": "/v2/health/live", "query_string": b""}
        await self._plait(scope | {"headers": [], "state": {}}, request.get, reply.put)
        if (status := reply.get_nowait()["status"]) != 200:
            raise RuntimeError(f"/v2/health/live answers {status}")
