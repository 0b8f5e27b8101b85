"""`--watch`: keeps what is served in step with the files."""

import asyncio
import contextlib
from pathlib import Path

import plait
from plait_server.lifecycle.coordinator import Coordinator
from plait_server.lifecycle.fingerprint import Fingerprint, fingerprint
from plait_server.lifecycle.threads import in_background
from plait_server.logs import logger
from plait_server.repository import UNLOADED
from plait_server.sources import Catalog

# A model's files must stay as they are for this long, or they are taken to be half written.
_SETTLE_SECONDS = 1.0
# Network file systems and swapped links give no events.
_RESCAN_SECONDS = 5.0

Changes = dict[str, Fingerprint | None]
"""None stands for a model that is gone."""


async def watch(coordinator: Coordinator) -> None:
    """Runs until it is cancelled. Events only say when to look; the files say what to do."""
    stirred = asyncio.Event()
    listeners = [
        asyncio.create_task(_listen(folder, is_own, stirred))
        for folder, is_own in _folders(coordinator.catalog).items()
    ]
    try:
        earlier: Changes = {}
        while True:
            stirred.clear()
            changes = await _changes(coordinator)
            for name, files in changes.items():
                if (name, files) in earlier.items():
                    with contextlib.suppress(plait.PlaitError):  # the log and the index have it
                        await (coordinator.load(name) if files else coordinator.unload(name, True))
            earlier = changes
            if changes:
                await asyncio.sleep(_SETTLE_SECONDS)
            else:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stirred.wait(), _RESCAN_SECONDS)
    finally:
        for listener in listeners:
            listener.cancel()


async def _changes(coordinator: Coordinator) -> Changes:
    try:
        sources = await coordinator.scan()
    except plait.PlaitError as error:  # a mount may be away for a moment: unload nothing
        logger.warning("%s", error)
        return {}
    now = await in_background(lambda: {name: fingerprint(each) for name, each in sources.items()})
    changes: Changes = {}
    for name in dict.fromkeys([*now, *coordinator.statuses]):
        if name in sources and not isinstance(sources[name].location, Path):
            continue
        status = coordinator.statuses.get(name)
        if not now.get(name):
            if status:
                changes[name] = None
        elif status != UNLOADED and now[name] != coordinator.tried.get(name):
            changes[name] = now[name]
    return changes


def _folders(catalog: Catalog) -> dict[Path, bool]:
    """Those to watch, and whether all that is below them belongs to models."""
    places = [entry if isinstance(entry, Path) else entry.location for entry in catalog.entries]
    local = [place for place in places if isinstance(place, Path)]
    beside_files = {place.parent: False for place in local if not place.is_dir()}
    return beside_files | {place: True for place in local if place.is_dir()}


async def _listen(folder: Path, recursive: bool, stirred: asyncio.Event) -> None:
    import watchfiles  # most servers never watch

    try:
        async for _ in watchfiles.awatch(
            folder, recursive=recursive, watch_filter=None, ignore_permission_denied=True
        ):
            stirred.set()
    except (OSError, RuntimeError) as error:
        logger.warning("%s gives no events, so changes are noticed later: %s", folder, error)
