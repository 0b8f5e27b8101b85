"""A model's fused graph, and the timeline of one run. Both name inner values."""

from collections import defaultdict, deque
from dataclasses import dataclass

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

import plait
from plait_server.protocol import json_text
from plait_server.protocol.request import from_document
from plait_server.protocol.schemas import Error
from plait_server.repository import ServedModel
from plait_server.web.context import Model, Server
from plait_server.web.options import described, read_body

_LONGEST_RUN_SECONDS = 30.0


@dataclass(frozen=True)
class Graph(plait.BuildReport):
    """`nodes` gives the op of each of the model's nodes that a step lists among its `sources`."""

    nodes: dict[str, str]


@dataclass(frozen=True)
class Span:
    """`step` is an index into the graph's steps; those inside a sub-block have none."""

    step: int | None
    op: str
    kind: str
    sources: tuple[str, ...]
    depth: int
    thread: int
    start_us: float
    duration_us: float


@dataclass(frozen=True)
class Timeline:
    graph: Graph
    total_us: float
    spans: list[Span]


async def _require_inspect(server: Server) -> None:
    if not server.settings.allow_inspect:
        raise HTTPException(403, "this needs a server started with --allow-inspect")


inspection_routes = APIRouter(
    tags=["inspection"],
    dependencies=[Depends(_require_inspect)],
    responses={status: {"model": Error} for status in (400, 403, 404, 503)},
)


@inspection_routes.get("/graph")
def graph(model: Model) -> Graph:
    """The steps that a request with the declared inputs runs, after fusion."""
    return _graph(model, model.interpreter.describe())


@inspection_routes.post(
    "/timeline",
    responses={413: {"model": Error}},
    openapi_extra=described({"$ref": "#/components/schemas/InferRequest"}, required=True),
)
async def timeline(request: Request, model: Model, server: Server) -> Timeline:
    """Runs a JSON infer request step by step, which is slower than a usual run, and times each."""
    body = await read_body(request, server.settings.max_body_size)
    return await run_in_threadpool(_timeline, model, body)


def _graph(model: ServedModel, build: plait.BuildReport) -> Graph:
    nodes = {name: node.op for node in model.program.graph.walk() for name in node.sources}
    return Graph(**vars(build), nodes=nodes)


def _timeline(model: ServedModel, body: bytes) -> Timeline:
    feeds, fetch = model.arguments(from_document(json_text.parse(body)))
    # A profile cannot be stopped, so a usual run first shows that it will end. That warms it too.
    model.interpreter.submit(feeds, fetch, _LONGEST_RUN_SECONDS).result()
    build = model.interpreter.describe(feeds, fetch)
    profile = model.interpreter.profile(feeds, fetch)

    indices: defaultdict[tuple[object, ...], deque[int]] = defaultdict(deque)
    for step in build.steps:
        indices[0, step.op, step.sources].append(step.index)
    threads: dict[int, int] = {}
    began = profile.times.started
    spans = [
        Span(
            step=left.popleft() if (left := indices[each.depth, each.op, each.sources]) else None,
            op=each.op,
            kind=each.kind,
            sources=each.sources,
            depth=each.depth,
            thread=threads.setdefault(each.thread, len(threads)),
            start_us=(each.started - began) / 1e3,
            duration_us=(each.ended - each.started) / 1e3,
        )
        for each in profile.steps
    ]
    return Timeline(_graph(model, build), (profile.times.ended - began) / 1e3, spans)
