"""Keeps Python objects on disk, with their large arrays apart so that all share one copy."""

import hashlib
import io
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.cache.disk import DiskCache
from plait.cache.mapping import frozen_copy, map_file, page_out

_SMALLEST_SHARED_ARRAY = 1 << 15
_DEFAULT_MAX_BYTES = 16 << 30


@cache
def _code_version() -> str:
    """Changes with any edit or upgrade of Plait, or of what its pickles depend on."""
    digest = hashlib.sha256(f"{sys.version_info[:2]} {np.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _LostWeightsError(Exception):
    """An entry refers to an array that was evicted or damaged."""


class Store:
    def __init__(self, folder: Path, max_bytes: int = _DEFAULT_MAX_BYTES) -> None:
        self.disk = DiskCache(folder, max_bytes)
        self._weights: weakref.WeakValueDictionary[str, NDArray[np.uint8]]
        self._weights = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, key: str) -> Any | None:
        payload = self.disk.read(f"{_code_version()} {key}")
        try:
            return payload and self._loads(payload)
        except _LostWeightsError:
            return None

    def put[T](self, key: str, item: T) -> T:
        """Store `item`, and return an equal object whose large arrays are the shared ones."""
        shared: dict[int, tuple[Any, ...]] = {}

        def share(array: object) -> tuple[str, np.dtype[Any], tuple[int, ...]] | None:
            if type(array) is not np.ndarray or array.dtype.hasobject:
                return None
            if array.nbytes < _SMALLEST_SHARED_ARRAY:
                return None
            if id(array) not in shared:
                shared[id(array)] = (*self._share(array), array)
            return shared[id(array)][0], array.dtype, array.shape

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(share)

        payload = io.BytesIO()
        Pickler(payload, pickle.HIGHEST_PROTOCOL).dump(item)
        self.disk.write(f"{_code_version()} {key}", payload.getvalue())
        stored: T = self._loads(payload.getvalue())
        if shared:
            # Packing has read weights that runs will never touch.
            with self._lock:
                for weights in self._weights.values():
                    page_out(weights)
        shared.clear()
        return stored

    def get_or_put[T](self, key: str, make: Callable[[], T]) -> tuple[T, bool]:
        """The item, and whether it came from disk."""
        found = self.get(key)
        return (self.put(key, make()), False) if found is None else (found, True)

    def _loads(self, payload: bytes) -> Any:
        def restore(reference: tuple[str, np.dtype[Any], tuple[int, ...]]) -> NDArray[Any]:
            digest, dtype, shape = reference
            if (weights := self._find(digest)) is None:
                raise _LostWeightsError
            return weights.view(dtype).reshape(shape)

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(restore)

        return Unpickler(io.BytesIO(payload)).load()

    def _find(self, digest: str) -> NDArray[np.uint8] | None:
        with self._lock:
            if (weights := self._weights.get(digest)) is not None:
                return weights
            with self.disk.open(f"weights {digest}") as entry:
                if entry is None:
                    return None
                weights = self._weights[digest] = map_file(entry[0].fileno(), entry[1])
                return weights

    def _share(self, array: NDArray[Any]) -> tuple[str, NDArray[np.uint8]]:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        digest = hashlib.sha256(content.data).hexdigest()
        if not self.disk.holds(f"weights {digest}") or self._find(digest) is None:
            self.disk.write(f"weights {digest}", content.data)
        if (weights := self._find(digest)) is None:
            # The folder is read-only or full: share within this process only.
            weights = self._weights[digest] = frozen_copy(content)
        return digest, weights


_current: Store | None = None


def store() -> Store:
    """The process's store, in `PLAIT_CACHE_DIR` or else the user's cache folder."""
    if _current is None:
        user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        set_cache_dir(os.environ.get("PLAIT_CACHE_DIR") or Path(user_cache, "plait"))
    assert _current is not None
    return _current


def set_cache_dir(folder: str | os.PathLike[str]) -> None:
    """Keep compiled kernels, builds and weights in `folder` from now on."""
    global _current
    max_bytes = int(os.environ.get("PLAIT_CACHE_MAX_BYTES") or _DEFAULT_MAX_BYTES)
    _current = Store(Path(os.path.expanduser(folder)).absolute(), max_bytes)
