"""A folder of checksummed entries, safe to share between processes and to delete at any time."""

import contextlib
import hashlib
import logging
import os
import re
import stat
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_log = logging.getLogger("plait")

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_CHUNK_BYTES = 1 << 20
_ABANDONED_SECONDS = 600
_OURS = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")


class DiskCache:
    """An entry is its payload, then a checksum of its key and payload.

    Entries hold machine code, so one that another user could have written is never read.
    Nothing here raises for a full, read-only or missing folder: the entry is just absent.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder / "entries"
        self._max_bytes = max_bytes
        self._bytes: int | None = None
        self._lock = threading.Lock()
        self._warned = False

    def holds(self, key: str) -> bool:
        return os.access(self._path(key), os.R_OK)

    def read(self, key: str) -> bytes | None:
        with self.open(key) as entry:
            return entry and os.pread(entry[0].fileno(), entry[1], 0)

    @contextlib.contextmanager
    def open(self, key: str) -> Iterator[tuple[BinaryIO, int] | None]:
        """The entry's file and the length of its payload, if it is whole and can be trusted."""
        path = self._path(key)
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb"))
                length = _verified_length(file, key)
            except OSError:
                length = None
            with contextlib.suppress(OSError):
                os.utime(path)
            yield None if length is None else (file, length)

    def write(self, key: str, payload: bytes | memoryview) -> None:
        size = len(payload) + _CHECKSUM_BYTES
        if size > self._max_bytes:
            return
        try:
            self._make_room(size)
            self._replace(key, payload)
        except OSError as error:
            if not self._warned:
                _log.warning("Cannot write to the cache, so builds will not be kept: %s", error)
            self._warned = True

    def size(self) -> int:
        return sum(status.st_size for _, status in self._entries())

    def clear(self) -> None:
        with self._lock:
            self._shrink_to(0)

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()

    def _replace(self, key: str, payload: bytes | memoryview) -> None:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._path(key)
        checksum = hashlib.sha256(key.encode())
        checksum.update(payload)
        descriptor, partial = tempfile.mkstemp(".partial", f"{path.name}.", self._folder)
        try:
            # No fsync: an entry cut short by a power failure fails its checksum.
            with os.fdopen(descriptor, "wb") as file:
                file.write(payload)
                file.write(checksum.digest())
            Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        with self._lock:
            if self._bytes is None or self._bytes + size > self._max_bytes:
                # Leave some slack, so that a full cache is not listed on every write.
                self._shrink_to(max(self._max_bytes * 9 // 10 - size, 0))
            self._bytes = (self._bytes or 0) + size

    def _shrink_to(self, limit: int) -> None:
        entries = sorted(self._entries(), key=lambda entry: entry[1].st_mtime_ns)
        self._bytes = sum(status.st_size for _, status in entries)
        long_ago = time.time() - _ABANDONED_SECONDS
        for path, status in entries:
            # A writer that was killed leaves its partial file behind.
            is_abandoned = path.suffix == ".partial" and status.st_mtime < long_ago
            if self._bytes > limit or is_abandoned:
                path.unlink(missing_ok=True)
                self._bytes -= status.st_size

    def _entries(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._folder.glob("*"):
            if _OURS.fullmatch(path.name):
                with contextlib.suppress(OSError):
                    yield path, path.stat()


def _verified_length(file: BinaryIO, key: str) -> int | None:
    status = os.fstat(file.fileno())
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return None
    length = status.st_size - _CHECKSUM_BYTES
    checksum = hashlib.sha256(key.encode())
    # Reading in pieces, rather than through a mapping, keeps unused weights out of memory.
    for start in range(0, length, _CHUNK_BYTES):
        checksum.update(file.read(min(_CHUNK_BYTES, length - start)))
    return length if file.read() == checksum.digest() else None
