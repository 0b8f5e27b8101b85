"""Several processes behind one port look like one server."""

import asyncio
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from plait_server.workers.pulse import Pulse
from tests.server.process import PATIENCE, command, serve, wait_for
from tests.server.samples import (
    DIGITS,
    FOREVER,
    SEVEN,
    assert_reads_digits,
    data_of,
    error_of,
    save_model,
)


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    return {"PLAIT_WORKERS": 2, "PLAIT_CACHE_DIR": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="module")
def server(variables):
    with serve(DIGITS, "--threads", 5, env=variables) as running:
        yield running


def workers_of(server):
    workers = psutil.Process(server.process.pid).children()
    assert len(workers) == 2
    return workers


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_connections_are_dealt_evenly(server):
    host, port = server.address.split(":")
    connections = [socket.create_connection((host, int(port))) for _ in range(8)]
    ours = {connection.getsockname() for connection in connections}

    def shares():
        return [len(ours & {c.raddr for c in w.net_connections()}) for w in workers_of(server)]

    wait_for(lambda: sum(shares()) == 8)
    assert shares() == [4, 4]
    for connection in connections:
        connection.close()


def test_every_worker_reports_the_figures_of_all(server):
    with httpx.Client(
        base_url=server.url, headers={"connection": "close"}, trust_env=False
    ) as http:
        for inputs in [[SEVEN]] * 6 + [[]] * 2:
            response = http.post("/v2/models/digits/infer", json={"inputs": inputs})
            if inputs:
                assert_reads_digits(data_of(response)["probabilities"])
        for _ in range(2):
            [figures] = http.get("/v2/models/stats").json()["model_stats"]
            assert (figures["inference_count"], figures["execution_count"]) == (6, 6)
            assert figures["inference_stats"]["fail"]["count"] == 2
        for _ in range(2):
            report = http.get("/v2/models/digits/runtime").json()["model"]
            assert (report["runs"]["succeeded"], report["threads"]) == (6, 5)
            assert len(report["builds"]) == 1
    assert server.metric("plait_requests_total", model="digits", status="200") == 6
    largest = max(worker.memory_info().rss for worker in workers_of(server))
    assert server.metric("process_resident_memory_bytes") > 1.5 * largest


def test_one_worker_builds_and_both_map_its_weights(server, variables):
    assert server.metric("plait_cache_created_total", cache="build") == 1
    assert server.metric("plait_cache_disk_hits_total", cache="build") == 1
    cache = str(variables["PLAIT_CACHE_DIR"])
    first, second = (
        {region.path for region in worker.memory_maps() if region.path.startswith(cache)}
        for worker in workers_of(server)
    )
    assert first & second


def test_a_worker_that_stays_silent_is_killed(monkeypatch):
    monkeypatch.setattr("plait_server.workers.pulse._BEAT_SECONDS", 1)

    async def status_once_ignored():
        process = await asyncio.create_subprocess_exec("sleep", str(PATIENCE))
        pulse = Pulse(process, lambda name: asyncio.Future())
        pulse.watch(timeout=1)
        assert await pulse.unless_silent(asyncio.Future()) is None
        return await process.wait()

    assert asyncio.run(status_once_ignored()) == -signal.SIGKILL


def test_a_second_server_cannot_join_the_port(server, variables):
    result = command("serve", "--port", server.address.split(":")[1], env=variables)
    assert "Address already in use" in result.stderr


def test_a_broken_model_ends_the_command_with_one_line(tmp_path, variables):
    (tmp_path / "cut.onnx").write_bytes((DIGITS / "model.onnx").read_bytes()[:999])
    result = command("serve", tmp_path / "cut.onnx", env=variables)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "cut.onnx" in line) == (1, True)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGKILL, -9)]
)
def test_workers_finish_their_requests_and_end_with_the_server(tmp_path, variables, number, status):
    model = save_model("count", tmp_path / "count.onnx")
    with serve(model, env=variables) as server, ThreadPoolExecutor() as pool:
        workers = workers_of(server)
        reply = pool.submit(server.infer, "count", FOREVER, parameters={"timeout": 500_000})
        wait_for(lambda: reply.done() or server.metric("plait_requests_in_flight", model="count"))
        server.process.send_signal(number)
        assert re.search("deadline|timeout", error_of(reply.result(), 503))
        assert server.process.wait(30) == status
        wait_for(lambda: all(map(has_ended, workers)))
        assert "Traceback" not in server.log.read_text()
