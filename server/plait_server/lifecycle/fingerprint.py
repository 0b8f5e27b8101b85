"""Tells whether a model's files have changed, without reading them."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from plait_server.sources import Source

Fingerprint = frozenset[tuple[str, int, int, int]]
"""The path, inode, size and time of change of each file."""

_NOT_MODEL_FILES = (
    *("~", ".tmp", ".temp", ".part", ".partial", ".incomplete", ".crdownload", ".swp"),
    *(".log", ".md", ".py", ".pyc"),
)


def fingerprint(source: Source) -> Fingerprint:
    found = set()
    for place in (source.location, source.rival):
        for path in _files(place) if isinstance(place, Path) else ():
            if not path.name.startswith(".") and not path.name.endswith(_NOT_MODEL_FILES):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    found.add((str(path), status.st_ino, status.st_size, status.st_ctime_ns))
    return frozenset(found)


def _files(place: Path) -> Iterator[Path]:
    if not os.path.isdir(place):  # noqa: PTH112 (pathlib's raises if it may not look)
        # A lone file's weights share its stem: ranker.onnx_data, ranker.pdiparams.
        yield from place.parent.glob(f"{glob.escape(place.stem)}.*")
        return
    for folder, inner, names in os.walk(place, followlinks=True):
        inner[:] = [name for name in inner if not name.startswith(".")]
        yield from (Path(folder, name) for name in names)
