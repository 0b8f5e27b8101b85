"""`plait serve`."""

import os
import socket
from collections.abc import Sequence

from plait_server.credentials import check_certificate, with_keys_read
from plait_server.lifecycle.coordinator import Coordinator
from plait_server.lifecycle.startup import start_and_watch
from plait_server.logs import start_logging
from plait_server.settings import ServeSettings
from plait_server.sources import Catalog, open_catalog
from plait_server.workers.channel import local_call
from plait_server.workers.supervisor import supervise

_BACKLOG = 2048


def main(settings: ServeSettings, sources: Sequence[str]) -> None:
    start_logging(settings.log_format)
    settings = with_keys_read(settings)  # once, so that every worker has the same ones
    check_certificate(settings)
    catalog = open_catalog(sources, settings.can_change_models)
    # The port comes first, so that a busy one is reported before a long download.
    with _listen(settings.host, settings.port) as listener:
        (supervise if settings.workers > 1 else _serve_here)(listener, catalog, settings)


def _serve_here(listener: socket.socket, catalog: Catalog, settings: ServeSettings) -> None:
    from plait_server.service import Service  # a supervisor is spared the web stack
    from plait_server.workers.host import Host, collect_and_freeze

    async def duty() -> None:
        await coordinator.admit(local_call(service.handlers))
        await start_and_watch(coordinator, settings, listener.getsockname()[:2])

    coordinator = Coordinator(catalog, settings)
    service = Service(settings, local_call(coordinator.handlers), collect_and_freeze)
    Host(service.app, settings, duty).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        [(*_, address), *_] = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise OSError(
            f"cannot listen on {host}:{port}: {cause}; choose another --port or --host"
        ) from None
