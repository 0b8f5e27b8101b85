"""Takes what was built for a program out of memory when the program is gone. The disk keeps it."""

import atexit
import os
import threading
import weakref
from collections import Counter
from queue import SimpleQueue

from plait.graph.program import Program
from plait.kernels.cache import KERNELS
from plait.runtime.executable import BUILDS, PLANS


class _Janitor:
    """A thread, since a finaliser may run under a cache's lock, or on an event loop."""

    def __init__(self) -> None:
        self._programs: Counter[str] = Counter()
        self._reset()
        # A child forked during a sweep would inherit locks that nothing releases, such as LLVM's.
        self._sweeping = threading.Lock()
        resume = self._sweeping.release
        os.register_at_fork(
            before=self._sweeping.acquire, after_in_parent=resume, after_in_child=resume
        )
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._finish)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._gone: SimpleQueue[str | None] = SimpleQueue()

    def watch(self, program: Program) -> None:
        with self._lock:
            self._programs[program.digest] += 1
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._work, name="plait-janitor", daemon=True
                )
                self._thread.start()
        weakref.finalize(program, self._note_gone, program.digest).atexit = False

    def _note_gone(self, digest: str) -> None:
        self._gone.put(digest)

    def _work(self) -> None:
        while digest := self._gone.get():
            with self._sweeping:
                if self._release_builds(digest):
                    KERNELS.loosen()

    def _release_builds(self, digest: str) -> bool:
        with self._lock:
            self._programs[digest] -= 1
            if self._programs[digest]:
                return False
            del self._programs[digest]
            builds = BUILDS.remove(lambda executable: digest in executable.entry.key)
        serials = {executable.serial for executable in builds}
        PLANS.remove(lambda plan: plan.owner in serials)
        return True

    def _finish(self) -> None:
        """The process must not end while code is being unloaded."""
        if self._thread:
            self._gone.put(None)
            self._thread.join()


release_with = _Janitor().watch
