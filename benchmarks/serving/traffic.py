"""A workload's requests on the wire: checked against onnxruntime, and sent by wrk."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

from benchmarks.serving.servers import HOST, MODEL_ROUTE, ServerError
from benchmarks.serving.workloads import Workload
from tests.zoo.feeds import Feeds
from tests.zoo.oracle import reference_outputs, reference_session, relative_error

_ROUTE = f"{MODEL_ROUTE}/infer"
_JSON_LENGTH = "Inference-Header-Content-Length"
_CHECKED = 16
_TOLERANCE = 2e-4
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Load:
    """What wrk measured in one run."""

    requests: int
    per_second: float
    p50_ms: float
    p99_ms: float


class Traffic:
    def __init__(self, workload: Workload, folder: Path) -> None:
        requests = list(workload.requests(np.random.default_rng(0)))
        messages = [_message(feeds, workload.binary) for feeds in requests]
        session = reference_session(workload.model())
        self._checked = messages[:_CHECKED]
        self._expected = [reference_outputs(session, feeds) for feeds in requests[:_CHECKED]]
        self._file = folder / "requests"
        with self._file.open("wb") as file:
            for headers, body in messages:
                lines = [f"POST {_ROUTE} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
                text = "\r\n".join([*lines, "", ""]).encode() + body
                file.write(b"%d\n%b" % (len(text), text))

    def check(self, port: int) -> None:
        """The requests go at once, so that a server that groups them is checked doing so."""
        with ThreadPoolExecutor(_CHECKED) as pool:
            list(pool.map(self._check_one, [port] * _CHECKED, range(_CHECKED)))

    def drive(self, port: int, clients: int, seconds: int) -> Load:
        options = ["-t1", f"-c{clients}", f"-d{seconds}s", f"--timeout={_TIMEOUT_SECONDS}s"]
        script, url = Path(__file__).with_name("replay.lua"), f"http://{HOST}:{port}"
        command = ["wrk", *options, "-s", str(script), url, "--", str(self._file)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        figures = json.loads(output.splitlines()[-1])
        if failed := figures.pop("failed"):
            raise ServerError(f"{failed} requests failed under load")
        self._check_one(port, 0)  # it queues behind what wrk left, so the next run starts idle
        return Load(**figures)

    def _check_one(self, port: int, index: int) -> None:
        headers, body = self._checked[index]
        connection = HTTPConnection(HOST, port, timeout=_TIMEOUT_SECONDS)
        try:
            connection.request("POST", _ROUTE, body, headers)
            response = connection.getresponse()
            content = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise ServerError(f"status {response.status}: {content[:300]!r}")
        reply = InferenceServerClient.parse_response_body(
            content, header_length=response.getheader(_JSON_LENGTH)
        )
        for name, expected in self._expected[index].items():
            actual = reply.as_numpy(name)
            if actual is None or actual.shape != expected.shape:
                raise ServerError(f"{name} is missing or has the wrong shape")
            if not (error := relative_error(actual, expected)) <= _TOLERANCE:
                raise ServerError(f"{name} differs from onnxruntime's by {error:.1e}")


def _message(feeds: Feeds, binary: bool) -> tuple[dict[str, str], bytes]:
    """The reply is asked for in the same form as the request."""
    inputs = [
        InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in feeds.items()
    ]
    body, json_length = InferenceServerClient.generate_request_body(inputs)
    if binary:
        headers = {"Content-Type": "application/octet-stream", _JSON_LENGTH: str(json_length)}
    else:
        headers = {"Content-Type": "application/json"}
        body = json.dumps({"inputs": json.loads(body)["inputs"]}, separators=(",", ":")).encode()
    return {"Host": HOST, "Content-Length": str(len(body)), **headers}, body
