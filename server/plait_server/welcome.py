"""What a server prints once its models are loaded."""

import json
import shlex
from urllib.parse import quote

from plait_server.commands.signature import signature_lines
from plait_server.logs import printable
from plait_server.repository import Repository, ServedModel
from plait_server.settings import ServeSettings

_LONGEST_INLINE_SAMPLE = 600
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def welcome(repository: Repository, settings: ServeSettings, host: str, port: int) -> str:
    reach = _EVERYWHERE.get(host, host)
    scheme = "https" if settings.tls_cert else "http"
    url = f"{scheme}://[{reach}]:{port}" if ":" in reach else f"{scheme}://{reach}:{port}"

    lines = []
    for model in repository:
        lines += [f"Loaded {model.name} ({_details(model)})", *signature_lines(model.program)]
    if first := next(iter(repository), None):
        lines += ["", "Try it:", f"  {_curl_line(first, url, settings.needs_key)}", ""]
    lines += [
        f"Listening on {url}" + (" and on every other address" if host in _EVERYWHERE else ""),
        f"The console is at {url}/ and the API at {url}/docs. Ctrl+C stops the server.",
    ]
    return "\n".join(map(printable, lines))


def _details(model: ServedModel) -> str:
    """Only what is not the usual."""
    versions, interpreter = model.metadata.versions, model.interpreter
    details = f"version {' and '.join(versions)}", interpreter.place, interpreter.precision
    unusual = (each for each in details if each not in ("version 1", "cpu", "float32"))
    return ", ".join([model.program.format, *unusual])


def _curl_line(model: ServedModel, url: str, needs_key: bool) -> str:
    curl = 'curl -H "X-API-Key: $KEY"' if needs_key else "curl"
    route = f"{url}/v2/models/{quote(model.name)}"
    infer, sample = shlex.quote(f"{route}/infer"), shlex.quote(f"{route}/sample")
    body = json.dumps(model.sample, separators=(",", ":"))
    if model.sample and len(body) <= _LONGEST_INLINE_SAMPLE:
        return f"{curl} {infer} -d {shlex.quote(body)}"
    return f"{curl} -s {sample} | {curl} {infer} -d @-"
