"""`plait serve`."""

import os
import socket
from collections.abc import Sequence

from plait_server.progress import start_logging
from plait_server.settings import ServeSettings
from plait_server.sources import Source, find_sources
from plait_server.workers.supervisor import supervise

_BACKLOG = 2048


def main(settings: ServeSettings, sources: Sequence[str]) -> None:
    start_logging()
    found = find_sources(sources)
    # The port comes first, so that a busy one is reported before a long download.
    with _listen(settings.host, settings.port) as listener:
        (supervise if settings.workers > 1 else _serve_here)(listener, found, settings)


def _serve_here(
    listener: socket.socket, sources: Sequence[Source], settings: ServeSettings
) -> None:
    import uvicorn  # a supervisor is spared the web stack

    from plait_server import service
    from plait_server.figures import Figures

    repository = service.load(sources, settings)
    config = service.configure(repository, Figures(repository), settings)
    print(service.welcome(repository, *listener.getsockname()[:2]), flush=True)
    uvicorn.Server(config).run([listener])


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
