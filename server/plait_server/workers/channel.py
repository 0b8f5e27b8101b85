"""Calls in both directions between the supervisor and one worker.

Messages are pickled, which is safe because only these two processes hold the socket pair.
"""

import asyncio
import contextlib
import itertools
import pickle
import socket
import struct
from collections.abc import Awaitable, Callable
from typing import Any, Self

import plait

Handlers = dict[str, Callable[..., Awaitable[Any]]]
Call = Callable[..., Awaitable[Any]]
"""Calls a handler, given by name and followed by its arguments, wherever it is."""

_LENGTH = struct.Struct("<Q")


class WorkerError(plait.PlaitError):
    """Another process of this server has ended."""


def local_call(handlers: Handlers) -> Call:
    """Stands in for a channel when both ends are in this process."""
    return lambda name, *arguments: handlers[name](*arguments)


class Channel:
    """Each call is handled in a task of its own, so a slow one holds up no other."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handlers: Handlers
    ) -> None:
        self._writer, self._handlers = writer, handlers
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._handling: set[asyncio.Task[None]] = set()
        self._listening = asyncio.create_task(self._listen(reader))

    @classmethod
    async def open(cls, end: socket.socket, handlers: Handlers) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end), handlers)

    async def call(self, name: str, *arguments: object) -> Any:
        """Gives what the other side's handler returns, or raises what it raises."""
        number = next(self._numbers)
        answer = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            self._send("call", number, (name, arguments))
            await asyncio.wait([answer, self._listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._calls[number]
        if not answer.done():
            raise WorkerError("a process of this server has ended")
        return answer.result()

    def _send(self, kind: str, number: int, content: object) -> None:
        payload = pickle.dumps((kind, number, content))
        if not self._writer.is_closing():
            self._writer.write(_LENGTH.pack(len(payload)) + payload)

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with contextlib.closing(self._writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
                kind, number, content = pickle.loads(await reader.readexactly(length))
                if kind == "call":
                    task = asyncio.create_task(self._handle(number, *content))
                    self._handling.add(task)
                    task.add_done_callback(self._handling.discard)
                elif answer := self._calls.get(number):
                    (answer.set_result if kind == "result" else answer.set_exception)(content)

    async def _handle(self, number: int, name: str, arguments: tuple[object, ...]) -> None:
        try:
            self._send("result", number, await self._handlers[name](*arguments))
        except Exception as error:
            self._send("error", number, error)
