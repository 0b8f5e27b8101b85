"""The threads that lend idle cores to a running job."""

import ctypes
import os
import threading
from functools import cache, partial

from plait.backends.cpu import jit
from plait.backends.cpu.driver import generate_driver, generate_helper
from plait.backends.cpu.records import Team as Words
from plait.backends.cpu.target import Target
from plait.cache.mapping import address_of, aligned_bytes
from plait.kernels.cache import LoadedCode

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


@cache
def _code() -> tuple[LoadedCode, LoadedCode]:
    """Held for good, since helpers are always inside it."""
    host = Target.host()
    driver = jit.native_code("driver", host, partial(generate_driver, host))
    return driver, jit.native_code("helper", host, partial(generate_helper, host))


class Team:
    """Helpers are parked in native code between jobs, and last as long as the process."""

    def __init__(self, threads: int) -> None:
        self._words = aligned_bytes(Words.END * 8)
        self._words[:] = 0
        address = address_of(self._words)
        libc = ctypes.CDLL(None)
        libc.pthread_mutex_init(ctypes.c_void_p(address + Words.MUTEX * 8), None)
        libc.pthread_cond_init(ctypes.c_void_p(address + Words.CONDITION * 8), None)
        driver, helper = _code()
        self.drive = partial(_ENTRY(driver.address), address)
        self.addresses = driver.address, address
        """The driver and its first argument, for native code that calls it."""
        for thread in range(1, threads):
            help_ = partial(_ENTRY(helper.address), address, thread)
            threading.Thread(target=help_, name=f"plait-helper-{thread}", daemon=True).start()


_teams: dict[int, Team] = {}
_lock = threading.Lock()
# Threads do not survive a fork.
os.register_at_fork(after_in_child=_teams.clear)


def team_of(threads: int) -> Team:
    if threads not in _teams:
        with _lock:
            if threads not in _teams:
                _teams[threads] = Team(threads)
    return _teams[threads]
