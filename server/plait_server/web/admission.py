"""Bounds what a process holds for requests that it has not answered yet."""

from collections import Counter

from starlette.exceptions import HTTPException

from plait_server.served import ServedModel

_RETRY = {"retry-after": "1"}


class Admission:
    """Counts the requests of each model, and the bytes of all. Only the event loop touches it."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.counts: Counter[tuple[str, str]] = Counter()
        self.nbytes = 0

    def require_place(self, model: ServedModel) -> None:
        if self.counts.get((model.name, model.version), 0) >= model.max_queue_size:
            raise _full(f"{model.max_queue_size} requests for this model (--max-queue-size)")

    def require_bytes(self, nbytes: int, held: int = 0) -> None:
        """A request that is alone always fits, since waiting could never help it."""
        if (others := self.nbytes - held) and others + nbytes > self.max_bytes:
            raise _full(f"{self.max_bytes} bytes of requests (--max-queue-bytes)")


class Ticket:
    """One request's share. A small request that runs at once never needs one."""

    __slots__ = ("_admission", "_key", "_model", "_nbytes")

    def __init__(self, admission: Admission, model: ServedModel) -> None:
        self._admission, self._model = admission, model
        self._key: tuple[str, str] | None = None
        self._nbytes = 0

    def give_back(self) -> None:
        self._admission.nbytes -= self._nbytes
        if self._key:
            self._admission.counts[self._key] -= 1

    def hold(self, nbytes: int) -> None:
        """Grow to this many bytes in all."""
        if nbytes > self._nbytes:
            self._admission.require_bytes(nbytes, self._nbytes)
            self._admission.nbytes += nbytes - self._nbytes
            self._nbytes = nbytes

    def join_queue(self, nbytes: int) -> None:
        """Taken only once the body is whole, so that slow senders cannot fill a model's queue."""
        self.hold(nbytes)
        if self._key is None:
            self._admission.require_place(self._model)
            self._key = self._model.name, self._model.version
            self._admission.counts[self._key] += 1


def _full(limit: str) -> HTTPException:
    return HTTPException(503, f"the queue is full: it holds at most {limit}", _RETRY)
