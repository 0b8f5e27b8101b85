"""The `plait` command on the simulated machine, which SIGUSR1 gives a sticky error.

A server that has decided to end keeps listening until SIGUSR2, so that a test can ask it why.
"""

import asyncio
import signal
import sys
import threading
from pathlib import Path

import pytest
import uvicorn

from plait.runtime import places
from plait_server.cli import main
from tests.cuda.double import api
from tests.cuda.double.hardware import Hardware
from tests.cuda.double.machine import ILLEGAL_ADDRESS

if __name__ == "__main__":
    patch, may_end, shutdown = pytest.MonkeyPatch(), threading.Event(), uvicorn.Server.shutdown

    async def held_shutdown(*arguments, **options):
        await asyncio.to_thread(may_end.wait, 20)
        await shutdown(*arguments, **options)

    machine = api.install(patch, Hardware(Path.cwd()))
    patch.setattr(places, "_has_driver", lambda: True)
    patch.setattr(uvicorn.Server, "shutdown", held_shutdown)
    signal.signal(signal.SIGUSR1, lambda *_: setattr(machine, "sticky", ILLEGAL_ADDRESS))
    signal.signal(signal.SIGUSR2, lambda *_: may_end.set())
    sys.exit(main())
