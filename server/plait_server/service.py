"""What each serving process does before its first request."""

import gc
import json
import logging
import shlex
import sys
from collections.abc import Sequence
from urllib.parse import quote

import uvicorn

import plait
from plait_server.commands.signature import signature_lines
from plait_server.figures import Figures
from plait_server.progress import progress
from plait_server.protocol import json_text, request
from plait_server.repository import Repository, ServedModel
from plait_server.settings import ServeSettings
from plait_server.sources import Source
from plait_server.web.app import create_app
from plait_server.web.connection import JoiningProtocol

_LONGEST_INLINE_SAMPLE = 600
_DRAIN_SECONDS = 20
# Longer than clients and load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
# How long the event loop may have to wait for the GIL. Python's own 5 ms would be felt.
_SWITCH_SECONDS = 0.001


def load(sources: Sequence[Source], settings: ServeSettings) -> Repository:
    return Repository(_load(source, settings) for source in sources)


def configure(repository: Repository, figures: Figures, settings: ServeSettings) -> uvicorn.Config:
    app = create_app(repository, figures, settings.max_body_size)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.collect()
    gc.freeze()  # the graphs live as long as the server, so no collection need walk them
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=JoiningProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )


def _load(source: Source, settings: ServeSettings) -> ServedModel:
    program = source.load(settings.refresh)
    try:
        model = ServedModel(source.name, program, settings)
        model.sample = _read_sample(source, model)
        with progress(f"Building {source.name}"):
            model.interpreter.prepare()
    except plait.PlaitError as error:
        raise plait.ModelError(f"cannot serve {source.name}: {error}") from error
    return model


def _read_sample(source: Source, model: ServedModel) -> dict[str, object] | None:
    if source.sample is None:
        return None
    try:
        document: dict[str, object] = json_text.parse(source.sample.read_bytes())
        model.arguments(request.from_document(document))
        json.dumps(document, allow_nan=False)  # /docs reads only standard JSON
    except (plait.InputError, ValueError) as error:
        logging.getLogger("plait.server").warning("ignoring %s: %s", source.sample, error)
        return None
    return document


def welcome(repository: Repository, host: str, port: int) -> str:
    everywhere = {"0.0.0.0": "127.0.0.1", "::": "::1"}
    reach = everywhere.get(host, host)
    url = f"http://[{reach}]:{port}" if ":" in reach else f"http://{reach}:{port}"

    lines = []
    for model in repository:
        lines += [f"Loaded {model.name} ({model.program.format})", *signature_lines(model.program)]
    return "\n".join(
        [
            *lines,
            f"\nTry it:\n  {_curl_line(next(iter(repository)), url)}\n",
            f"Listening on {url}" + (" and on every other address" if host in everywhere else ""),
            f"The API is described at {url}/docs. Ctrl+C stops the server.",
        ]
    )


def _curl_line(model: ServedModel, url: str) -> str:
    route = f"{url}/v2/models/{quote(model.name)}"
    infer, sample = shlex.quote(f"{route}/infer"), shlex.quote(f"{route}/sample")
    body = json.dumps(model.sample, separators=(",", ":"))
    if model.sample and len(body) <= _LONGEST_INLINE_SAMPLE:
        return f"curl {infer} -d {shlex.quote(body)}"
    return f"curl -s {sample} | curl {infer} -d @-"
