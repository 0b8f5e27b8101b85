"""`plait inspect`."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from pydantic import ByteSize

import plait
from plait_server.commands.signature import signature_lines
from plait_server.dot import to_dot
from plait_server.feed_files import read_feeds
from plait_server.loading import open_latest
from plait_server.progress import progress
from plait_server.settings import InspectSettings
from plait_server.sources import find_source

_HEADINGS = ("step", "kind", "op", "gives", "after", "source nodes")
_WIDEST_COLUMN = 60


def main(settings: InspectSettings, source: str, feeds: Sequence[str]) -> None:
    model = open_latest(find_source(source), settings)
    program = model.program
    print(f"{model.name} ({program.format})", *signature_lines(program), "", sep="\n", flush=True)
    values = read_feeds(feeds, program)[0] if feeds else None
    with progress(f"Building {model.name}"):
        build = model.interpreter.describe(values)
    if settings.dot:
        settings.dot.write_text(to_dot(model.name, build), "utf-8")
    print(*_table([_HEADINGS, *map(_row, build.steps)]), "", *_summary(build), sep="\n")


def _row(step: plait.StepReport) -> tuple[str, ...]:
    cells = (
        str(step.index),
        step.kind,
        step.op,
        ", ".join(step.outputs.values()),
        ", ".join(map(str, step.waits_for)),
    )
    brief = (textwrap.shorten(cell, _WIDEST_COLUMN, placeholder=" ...") for cell in cells)
    return (*brief, ", ".join(step.sources))


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def _summary(build: plait.BuildReport) -> list[str]:
    kinds = Counter(step.kind for step in build.steps)
    shares = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    if build.planned_bytes is None:
        memory = "depends on the shapes; give feeds to see it"
    else:
        memory = ByteSize(build.planned_bytes).human_readable(separator=" ")
        if build.stages > 1:
            memory += ", until the first shape that depends on data"
    return [
        f"Steps: {shares or 'none'}",
        f"Order: {build.order}; stages: {build.stages}; guards: {build.guards}",
        f"Planned memory: {memory}",
    ]
