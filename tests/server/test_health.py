"""Health checks say what is so, from the start of loading to the end of draining."""

import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.server.process import serve, wait_for
from tests.server.repositories import ROW, factor_of, times, write
from tests.server.samples import FOREVER, error_of, save_model

# A sticky error cannot be had without a GPU, so the engine's report of one is stood in for.
FAILING_DEVICE = """
import os, sys, plait, plait_server.cli
plait.device_failure = lambda: "illegal address" if os.path.exists(os.environ["FAULT"]) else None
sys.exit(plait_server.cli.main())
"""


def status_of(server, path):
    with suppress(httpx.TransportError):
        return server.http.get(path).status_code


def write_endless_warm_up(folder):
    save_model("count", folder / "slow/model.onnx")
    endless = {
        "slow/config.toml": 'warmup = [{file = "forever.json"}]',
        "slow/forever.json": json.dumps({"inputs": [FOREVER]}),
    }
    write(folder, endless)


def slow_request(server, meanwhile):
    def body():
        text = json.dumps({"inputs": [ROW]}).encode()
        yield text[:9]
        wait_for(lambda: server.metric("plait_requests_in_flight", model="m"))
        meanwhile()
        wait_for(lambda: not status_of(server, "/v2/health/live"))
        yield text[9:]

    return server.http.post("/v2/models/m/infer", content=body())


@pytest.mark.parametrize(("workers", "number", "status"), [(1, "SIGINT", 130), (2, "SIGTERM", -15)])
def test_a_server_that_is_loading_is_live_but_not_ready(tmp_path, warm, workers, number, status):
    write_endless_warm_up(write(tmp_path, {"quick/model.onnx": times(2)}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with serve(tmp_path, "--workers", workers, env=warm, port=port) as server:
        wait_for(lambda: status_of(server, "/v2/models/quick/ready") == 200)
        assert factor_of(server.infer("quick", ROW)) == 2
        assert status_of(server, "/v2/health/live") == 200
        assert "still loading" in error_of(server.http.get("/v2/health/ready"), 503)
        assert "it is loading" in error_of(server.http.get("/v2/models/slow/ready"), 503)
        assert "it is loading" in error_of(server.infer("slow", FOREVER), 503)
        assert {"name": "slow", "state": "LOADING"} in server.index()

        server.process.send_signal(signal.Signals[number])
        assert server.process.wait(30) == status
        assert "Traceback" not in server.log.read_text()


def test_sigterm_drains(tmp_path, warm):
    with serve(write(tmp_path, {"m.onnx": times(2)}) / "m.onnx", env=warm) as server:
        assert factor_of(slow_request(server, server.process.terminate)) == 2
        assert server.process.wait(30) == -signal.SIGTERM


def test_what_outlasts_the_draining_gets_a_503(tmp_path, warm):
    save_model("count", tmp_path / "count/model.onnx")
    flags = "--drain-seconds", 0, "--allow-control"
    with serve(tmp_path, *flags, env=warm) as server, ThreadPoolExecutor() as pool:
        run = pool.submit(server.infer, "count", FOREVER)
        wait_for(lambda: server.metric("plait_requests_in_flight", model="count"))
        write_endless_warm_up(tmp_path)
        load = pool.submit(server.http.post, "/v2/repository/models/slow/load")
        wait_for(lambda: {"name": "slow", "state": "LOADING"} in server.index())
        server.process.terminate()
        for reply in (run, load):
            assert "the server stopped" in error_of(reply.result(), 503)
        assert server.process.wait(30) == -signal.SIGTERM
        assert "Traceback" not in server.log.read_text()


def test_a_failed_device_ends_the_process(tmp_path, warm):
    model, fault = write(tmp_path, {"m.onnx": times(2)}) / "m.onnx", tmp_path / "fault"
    plait = sys.executable, "-c", FAILING_DEVICE
    with serve(model, env=warm | {"FAULT": fault}, plait=plait) as server:
        assert status_of(server, "/v2/health/ready") == 200
        fault.touch()
        for path in ("/v2/health/live", "/v2/health/ready", "/v2/models/m/ready"):
            assert status_of(server, path) in (503, None)
        assert server.process.wait(30) == 1
        assert "the device has failed for good: illegal address" in server.log.read_text()
