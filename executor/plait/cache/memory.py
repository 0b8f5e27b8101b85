"""A thread-safe cache that makes each entry once and forgets the least recently used."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, replace


@dataclass
class CacheStats:
    """A miss in memory ends as a `disk_hit`, or as an entry `created` from scratch."""

    hits: int = 0
    misses: int = 0
    disk_hits: int = 0
    created: int = 0
    evictions: int = 0
    entries: int = 0
    bytes: int = 0


class MemoryCache[T]:
    """Eviction only drops the cache's reference, so an entry in use stays valid."""

    def __init__(self, max_entries: int, max_bytes: int, size_of: Callable[[T], int]) -> None:
        self._max_entries, self._max_bytes, self._size_of = max_entries, max_bytes, size_of
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._loose: weakref.WeakValueDictionary[Hashable, T] = weakref.WeakValueDictionary()
        self._making: dict[Hashable, Future[T]] = {}
        self._lock = threading.Lock()
        self._stats = CacheStats()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The entry for `key`. Callers that miss together share one `make`, or its error."""
        with self._lock:
            if (entry := self._entries.get(key)) is not None:
                self._entries.move_to_end(key)
                self._stats.hits += 1
                return entry[0]
            if (loose := self._loose.get(key)) is not None:
                self._stats.hits += 1
                return loose
            if (pending := self._making.get(key)) is None:
                self._making[key] = Future()
                self._stats.misses += 1
            else:
                self._stats.hits += 1
        return self._make(key, make) if pending is None else pending.result()

    def find(self, key: Hashable) -> T | None:
        """Like `get`, but makes nothing, and counts no miss."""
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            self._stats.hits += 1
            return entry[0]

    def _make(self, key: Hashable, make: Callable[[], T]) -> T:
        try:
            made = make()
        except BaseException as error:
            with self._lock:
                self._making.pop(key).set_exception(error)
            raise
        size = self._size_of(made)
        with self._lock:
            self._entries[key] = made, size
            self._stats.bytes += size
            while len(self._entries) > 1 and (
                len(self._entries) > self._max_entries or self._stats.bytes > self._max_bytes
            ):
                self._stats.bytes -= self._entries.popitem(last=False)[1][1]
                self._stats.evictions += 1
            self._making.pop(key).set_result(made)
        return made

    def count_hit(self) -> None:
        """Record the use of an entry by someone who had kept hold of it."""
        with self._lock:
            self._stats.hits += 1

    def count_origin(self, from_disk: bool) -> None:
        """Record how a miss was served."""
        with self._lock:
            self._stats.disk_hits += from_disk
            self._stats.created += not from_disk

    def values(self) -> list[T]:
        with self._lock:
            return [*(entry for entry, _ in self._entries.values()), *self._loose.values()]

    def stats(self) -> CacheStats:
        with self._lock:
            loose = list(self._loose.values())
            nbytes = self._stats.bytes + sum(map(self._size_of, loose))
            return replace(self._stats, entries=len(self._entries) + len(loose), bytes=nbytes)

    def remove(self, is_unwanted: Callable[[T], bool]) -> list[T]:
        """Returns what it removed, so that the caller frees it with no lock held."""
        with self._lock:
            keys = [key for key, (entry, _) in self._entries.items() if is_unwanted(entry)]
            removed = [self._entries.pop(key) for key in keys]
            self._stats.bytes -= sum(size for _, size in removed)
        return [entry for entry, _ in removed]

    def loosen(self) -> None:
        """Keep each present entry only for as long as something else refers to it."""
        with self._lock:
            held = {key: entry for key, (entry, _) in self._entries.items()}
            self._loose.update(held)
            self._entries.clear()
            self._stats.bytes = 0

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._loose.clear()
            self._stats.bytes = 0
