"""Times the same work through each way of calling Plait, with one caller.

python -m benchmarks.interfaces [MODEL ...]
"""

import argparse
import http.client
from collections.abc import Callable, Iterator
from contextlib import closing, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

import plait
from benchmarks.cases import CASES, Case
from benchmarks.timing import median_milliseconds, print_table, seconds_of, shown
from tests.server.process import command, serve
from tests.zoo.feeds import Feeds


def poster(
    connection: http.client.HTTPConnection, feeds: Feeds, outputs: list[str], binary: bool
) -> Callable[[], None]:
    """The body is made once and the reply is not parsed, so the client's own work is left out."""
    inputs = [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in feeds.items()
    ]
    wanted = [triton.InferRequestedOutput(name, binary) for name in outputs]
    body, json_length = triton.InferenceServerClient.generate_request_body(inputs, wanted)
    headers = {"Inference-Header-Content-Length": json_length} if json_length else {}

    def post() -> None:
        connection.request("POST", "/v2/models/model/infer", body, headers)
        reply = connection.getresponse()
        content = reply.read()
        assert reply.status == 200, content

    return post


def rows(case: Case, folder: str) -> Iterator[list[object]]:
    interpreter, cache = plait.Interpreter(plait.load(case.path)), {"PLAIT_CACHE_DIR": folder}
    outputs = [spec.name for spec in interpreter.program.outputs]
    with (
        serve(f"model={case.path}", env=cache) as server,
        closing(http.client.HTTPConnection(server.address)) as connection,
    ):
        for label, feeds in case.inputs().items():
            posts = {binary: poster(connection, feeds, outputs, binary) for binary in (True, False)}
            times = median_milliseconds({"run": partial(interpreter.run, feeds)} | posts, rounds=3)
            np.savez(given := Path(folder, "feeds.npz"), **feeds)
            arguments = ("run", case.path, given, "--output", Path(folder, "outputs.npz"))
            command(*arguments, env=cache).check_returncode()
            whole = min(seconds_of(partial(command, *arguments, env=cache)) for _ in range(3))
            yield [case.name, label, *map(shown, (*times.values(), whole * 1e3))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["linear-pipeline", "minilm", "ocr-det"])
    with TemporaryDirectory() as folder, redirect_stdout(None):
        found = [row for name in parser.parse_args().models for row in rows(CASES[name], folder)]
    ways = ["`Interpreter.run`", "HTTP, binary", "HTTP, JSON", "`plait run`"]
    print_table(["model", "input", *ways], found)


if __name__ == "__main__":
    main()
