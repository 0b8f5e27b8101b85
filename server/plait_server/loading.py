"""From a model's files to a version that is built, warm and fit to take requests."""

import json

import plait
from plait_server import warmup
from plait_server.hub import HubModel
from plait_server.layout import Layout
from plait_server.logs import logger
from plait_server.progress import progress
from plait_server.protocol import json_text, request
from plait_server.served import ServedModel
from plait_server.settings import Settings
from plait_server.sources import Source


def read_program(layout: Layout, version: str, refresh: bool) -> plait.Program:
    location = layout.versions[version]
    if isinstance(location, HubModel):
        return location.load(refresh)
    with progress(f"Loading {layout.name}"):
        return plait.load(location)


def open_version(layout: Layout, version: str, settings: Settings) -> ServedModel:
    """Not yet built."""
    program = read_program(layout, version, settings.refresh)
    return ServedModel(layout.name, program, settings, layout.config, version)


def open_latest(source: Source, settings: Settings) -> ServedModel:
    layout = Layout.of(source)
    return open_version(layout, [*layout.versions][-1], settings)


def make_ready(model: ServedModel, layout: Layout) -> None:
    model.sample = read_sample(model, layout)
    with progress(f"Building {model.name}"):
        model.interpreter.prepare()
        warmup.warm_up(model, layout.folder)


def read_sample(model: ServedModel, layout: Layout) -> dict[str, object] | None:
    if (path := layout.sample(model.version)) is None:
        return None
    try:
        document: dict[str, object] = json_text.parse(path.read_bytes())
        model.arguments(request.from_document(document))
        json.dumps(document, allow_nan=False)  # /docs reads only standard JSON
    except (plait.InputError, ValueError, OSError) as error:
        logger.warning("ignoring %s: %s", path, error)
        return None
    return document
