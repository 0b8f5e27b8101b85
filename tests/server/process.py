"""The `plait` command as a real process."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from prometheus_client.parser import text_string_to_metric_families

PLAIT = (sys.executable, "-m", "plait_server")
PATIENCE = 300
# Loading the system's certificates would take longer than most requests.
_PLAIN = {"trust_env": False, "verify": False}


@dataclass(frozen=True)
class Server:
    url: str
    http: httpx.Client
    process: subprocess.Popen
    log: Path

    @property
    def address(self):
        """The form that tritonclient takes."""
        return self.url.removeprefix("http://")

    def infer(self, model, *inputs, **fields):
        return self.http.post(f"/v2/models/{model}/infer", json={"inputs": inputs, **fields})

    @contextmanager
    def abandoned(self, model, *inputs):
        """A request whose client leaves at the end of the block."""

        def in_flight():
            return self.metric("plait_requests_in_flight", model=model)

        body = json.dumps({"inputs": inputs})
        head = f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
        host, port = self.address.split(":")
        wait_for(lambda: not in_flight())
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(f"{head}\r\n\r\n{body}".encode())
            wait_for(in_flight)
            yield

    def on_new_connections(self, method, path, count=4, **options):
        """Replies from every worker, since connections are dealt to them in turn."""
        with httpx.Client(headers={"connection": "close"}, timeout=PATIENCE, **_PLAIN) as http:
            return [http.request(method, self.url + path, **options) for _ in range(count)]

    def index(self):
        return self.http.post("/v2/repository/index").json()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return next((s.value for s in samples if (s.name, s.labels) == (name, labels)), 0)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def _environment(scratch, overrides):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PLAIT_")}
    ours = {"PLAIT_PORT": 0, "PLAIT_CACHE_DIR": Path(scratch, "cache")} | (overrides or {})
    return inherited | {key: str(value) for key, value in ours.items()}


def command(*args, env=None, cwd=None):
    """Runs `plait ARGS` to its end. Its cache is empty, unless `env` or `args` name one."""
    with TemporaryDirectory() as scratch:
        return subprocess.run(
            [*PLAIT, *map(str, args)],
            env=_environment(scratch, env),
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )


@contextmanager
def serve(*args, env=None, plait=PLAIT, port=None):
    """Runs `plait serve ARGS` on a free loopback port, in an empty folder, with an empty cache.

    Given a `port`, it does not wait for the models to load.
    """
    env = (env or {}) | ({"PLAIT_PORT": port} if port else {})
    with TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as output:
        log = Path(output.name)
        process = subprocess.Popen(
            [*plait, "serve", *map(str, args)],
            env=_environment(scratch, env),
            cwd=scratch,
            stdout=output,
            stderr=output,
        )

        def listening():
            assert process.poll() is None, log.read_text()
            return re.search(r"Listening on (\S+)\s", log.read_text())

        try:
            url = f"http://127.0.0.1:{port}" if port else wait_for(listening)[1]
            with httpx.Client(base_url=url, timeout=PATIENCE, **_PLAIN) as http:
                yield Server(url, http, process, log)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
                print(log.read_text())  # pytest shows it with a failure
