"""Starts a server on loopback, watches what it uses, and stops it."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

HOST = "127.0.0.1"
MODEL_ROUTE = "/v2/models/model"

_START_SECONDS = 300
_STOP_SECONDS = 10

Launch = tuple[Sequence[object], dict[str, object]]
"""A command, and the variables that it needs."""


class ServerError(Exception):
    """A server did not start, failed a request, or gave a wrong answer."""


@dataclass(frozen=True)
class Setting:
    """`launch` takes the model, a port and an empty folder."""

    label: str
    launch: Callable[[Path, int, Path], Launch]


@dataclass(frozen=True)
class Running:
    port: int
    process: psutil.Process

    def resident_bytes(self) -> int:
        """The proportional set size, in which a page that processes share counts once."""
        return sum(process.memory_full_info().pss for process in self._tree())

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._tree())

    def _tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


@contextlib.contextmanager
def started(setting: Setting, model: Path) -> Iterator[Running]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command, variables = setting.launch(model, port, Path(folder))
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | {name: str(value) for name, value in variables.items()},
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise ServerError(f"it did not start:\n{Path(log.name).read_text()[-2000:]}")
                time.sleep(0.05)
            yield Running(port, psutil.Process(process.pid))
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _is_ready(port: int) -> bool:
    with contextlib.closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", f"{MODEL_ROUTE}/ready")
            return connection.getresponse().status == 200
        except OSError:
            return False
