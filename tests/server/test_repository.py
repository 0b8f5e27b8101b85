"""Versions, broken models, and loading and unloading, on a server with two workers."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import psutil
import pytest
from tritonclient.http import InferInput, InferRequestedOutput, aio
from tritonclient.utils import InferenceServerException

from tests.helpers import model_bytes, normal
from tests.server.process import PATIENCE, serve, wait_for
from tests.server.repositories import ROW, entries, factor_of, factors, times, write
from tests.server.samples import data_of, error_of, save_model, tensor

PBTXT = """max_batch_size: 8 version_policy { latest { num_versions: 2 } }
output { name: "y" data_type: TYPE_FP32 dims: [3] label_filename: "labels.txt" }"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = {f"many/{version}/model.onnx": times(version) for version in (1, 2, 3)} | {
        "many/config.pbtxt": PBTXT,
        "many/labels.txt": "ant\nbee\ncat\n",
        "cut/model.onnx": times(1)[:40],
        os.fsdecode(b"caf\xe9/model.onnx"): times(5),
        os.fsdecode(b"accent/caf\xe9.onnx"): "cut",
        "scripted/config.pbtxt": 'backend: "python"',
    }
    return write(tmp_path_factory.mktemp("outside") / "repository", files)


@pytest.fixture(scope="module")
def server(folder, warm):
    with serve(folder, "--allow-control", "--workers", 2, "--threads", 2, env=warm) as running:
        yield running


def control(server, name, action="load", **options):
    return server.http.post(f"/v2/repository/models/{name}/{action}", **options)


def load(server, folder, name, content):
    write(folder, {f"{name}/model.onnx": content})
    response = control(server, name)
    assert response.status_code == 200, response.text


def workers_of(server):
    return psutil.Process(server.process.pid).children()


def holds_connection(worker, reply):
    ours = reply.extensions["network_stream"].get_extra_info("client_addr")
    return any(each.raddr == ours for each in worker.net_connections())


def answering_workers(server):
    """Each has one thread."""
    [reply] = server.on_new_connections("GET", "/v2/models/many/runtime", 1)
    return reply.json()["model"]["threads"]


@contextmanager
def traffic(server, model):
    """Gives the factors that each of four clients sees, in order. Any failure is raised."""
    stop, seen = threading.Event(), [[] for _ in range(4)]

    def ask(own):
        with httpx.Client(base_url=server.url, trust_env=False, verify=False, timeout=60) as http:
            while not stop.wait(0.001):
                own.append(
                    factor_of(http.post(f"/v2/models/{model}/infer", json={"inputs": [ROW]}))
                )

    with ThreadPoolExecutor(len(seen)) as pool:
        clients = [pool.submit(ask, own) for own in seen]
        try:
            yield (
                lambda factor: wait_for(
                    lambda: any(c.done() for c in clients) or all(factor in own for own in seen)
                ),
                seen,
            )
        finally:
            stop.set()
        for client in clients:
            client.result()


def test_versions_are_routed_and_counted_apart(server, triton):
    assert factors(server, "many") == {3}
    assert factors(server, "many/versions/2") == {2}
    assert "has no version '1'" in error_of(server.infer("many/versions/1", ROW), 404)
    assert server.infer("many", ROW).json()["model_version"] == "3"
    assert triton.get_model_metadata("many", "2")["versions"] == ["2", "3"]
    assert [entry["version"] for entry in entries(server, "many")] == ["2", "3"]
    figures = triton.get_inference_statistics("many")["model_stats"]
    assert {each["version"]: each["inference_count"] for each in figures} == {"2": 4, "3": 5}
    assert len(triton.get_inference_statistics("many", "2")["model_stats"]) == 1
    assert server.metric("plait_requests_total", model="many", status="200") == 9
    assert server.metric("plait_model_version", model="many") == 3


def test_the_configuration_takes_effect(server, triton):
    config = triton.get_model_config("many")
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (8, [3])
    assert [(each["name"], each["data_type"]) for each in config["output"]] == [("y", "TYPE_FP32")]
    assert list(data_of(server.infer("many", ROW))) == ["y"]
    x = InferInput("x", [1, 3], "FP32").set_data_from_numpy(np.array([[1, 3, 2]], np.float32))
    best = triton.infer("many", [x], outputs=[InferRequestedOutput("y", class_count=1)])
    assert best.as_numpy("y").tolist() == [[b"9.000000:1:bee"]]


def test_a_batch_counts_as_its_rows_and_may_not_pass_the_limit(server, triton):
    def batch(rows):
        return server.infer("many/versions/2", tensor("x", "FP32", [rows, 3], [0] * 3 * rows))

    def counted():
        return triton.get_inference_statistics("many", "2")["model_stats"][0]["inference_count"]

    before = counted()
    assert data_of(batch(8))
    assert "the batch has 9 rows, but max_batch_size is 8" in error_of(batch(9))
    assert counted() == before + 8


def test_file_names_need_not_be_utf8(server):
    assert factors(server, "caf\ufffd") == {5}
    assert server.metric("plait_model_ready", model="caf\ufffd") == 1
    assert "caf\ufffd.onnx" in entries(server, "accent")[0]["reason"]


def test_a_broken_model_stops_no_other_and_says_why(server, triton, folder):
    assert triton.is_server_ready()
    assert not triton.is_model_ready("cut")
    [cut], [scripted] = entries(server, "cut"), entries(server, "scripted")
    assert cut["state"] == scripted["state"] == "UNAVAILABLE"
    assert "cannot load cut/model.onnx" in cut["reason"]
    assert scripted["reason"].startswith("scripted/config.pbtxt: backend 'python' is not supported")
    assert cut["reason"] in error_of(server.infer("cut", ROW), 503)
    assert f"{folder}/cut/model.onnx" in server.log.read_text()
    ready = server.http.post("/v2/repository/index", content='{"ready": true}').json()
    assert {entry["state"] for entry in ready} == {"READY"}
    assert 'plait_model_ready{model="cut"} 0' in server.http.get("/metrics").text


def test_stock_clients_load_and_unload(server, triton, folder):
    async def unload_and_ask():
        async with aio.InferenceServerClient(server.address) as client:
            assert (await client.get_model_config("late"))["name"] == "late"
            assert (await client.get_inference_statistics("late"))["model_stats"]
            await client.unload_model("late")
            return await client.is_model_ready("late"), await client.get_model_repository_index()

    assert "model_repository" in triton.get_server_metadata()["extensions"]
    write(folder, {"late/model.onnx": times(2)})
    assert entries(server, "late") == [
        {"name": "late", "state": "UNAVAILABLE", "reason": "not loaded"}
    ]
    triton.load_model("late")
    assert factors(server, "late") == {2}

    is_ready, index = asyncio.run(unload_and_ask())
    assert not is_ready
    assert {"name": "late", "state": "UNAVAILABLE", "reason": "unloaded"} in index
    for reply in server.on_new_connections("POST", "/v2/models/late/infer"):
        assert "has been unloaded" in error_of(reply, 404)
    with pytest.raises(InferenceServerException, match="'config' is not supported"):
        triton.load_model("late", config="{}")


def test_control_reaches_only_the_sources(server, folder):
    write(folder.parent, {"model.onnx": times(1), "beside/model.onnx": times(1)})
    for name in ("%2E%2E", "..%2Fbeside", "beside", "hf:owner", "x=beside", "%00"):
        assert error_of(control(server, name), 404)
        assert error_of(control(server, name, "unload"), 404)
    assert error_of(
        control(server, "many", "unload", headers={"sec-fetch-site": "cross-site"}), 403
    )
    assert error_of(control(server, "many", content="[1]"), 400)


def test_a_reload_has_no_gap_and_a_failed_one_keeps_the_old_model(server, folder):
    load(server, folder, "busy", times(1))
    with traffic(server, "busy") as (until_all_see, seen):
        for factor in (2, 3):
            until_all_see(factor - 1)
            load(server, folder, "busy", times(factor))
            assert factors(server, "busy") == {factor}
        write(folder, {"busy/model.onnx": times(4)[:40]})
        assert "cannot load busy/model.onnx" in error_of(control(server, "busy"))
        until_all_see(3)
    assert factors(server, "busy") == {3}
    assert all(own == sorted(own) for own in seen)
    [entry] = entries(server, "busy")
    assert (entry["state"], entry["reason"][:22]) == ("READY", "the last reload failed")
    assert server.metric("plait_requests_total", model="busy", status="200") > sum(map(len, seen))


def test_a_request_in_flight_finishes_on_the_version_that_it_found(server, folder):
    def body():
        yield b'{"inputs": [{"name": "x", "datatype": "FP32", '
        wait_for(lambda: server.metric("plait_requests_in_flight", model="held"))
        load(server, folder, "held", times(2))
        assert control(server, "held", "unload").status_code == 200
        yield b'"shape": [1, 3], "data": [1, 2, 3]}]}'

    load(server, folder, "held", times(1))
    assert factor_of(server.http.post("/v2/models/held/infer", content=body())) == 1


def test_loading_and_unloading_leak_nothing(server, folder, warm):
    def held():
        cache = str(warm["PLAIT_CACHE_DIR"])
        maps = [region for worker in workers_of(server) for region in worker.memory_maps()]
        return (
            sum(region.path.startswith(cache) for region in maps),
            *(server.metric("plait_cache_entries", cache=c) for c in ("kernel", "build", "plan")),
        )

    def cycle(seed):
        text = "(float[n, 3] x) => (float[n, 1024] y) { h = MatMul(x, a) y = MatMul(h, b) }"
        load(
            server, folder, "big", model_bytes(text, a=normal(3, 1024), b=normal(1024, 1024) + seed)
        )
        replies = server.on_new_connections("POST", "/v2/models/big/infer", json={"inputs": [ROW]})
        assert all(map(data_of, replies))
        loaded = held()
        assert control(server, "big", "unload").status_code == 200
        wait_for(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
        assert loaded > before
        return server.metric("process_resident_memory_bytes")

    before = held()
    resident = list(map(cycle, range(8)))
    # One model's weights take 4 MiB in each worker, and as much again once packed.
    assert min(resident[-3:]) - max(resident[:3]) < 12 * 2**20


def test_a_dead_worker_is_replaced_by_one_that_serves_the_same(server, folder):
    load(server, folder, "kept", times(2))
    save_model("count", folder / "count/model.onnx")
    assert control(server, "count").status_code == 200
    assert factors(server, "kept") == {2}
    counted = server.metric("plait_requests_total", model="kept", status="200")
    write(folder, {"kept/model.onnx": times(3), "count/model.onnx": "no longer a model"})
    index = server.index()

    victim, survivor = workers_of(server)
    victim.kill()
    wait_for(lambda: "a worker ended with status -9" in server.log.read_text())

    wait_for(lambda: answering_workers(server) == 2)
    assert survivor in workers_of(server)
    assert factors(server, "kept") == {2}
    body = {"inputs": [tensor("times", "INT64", [], [3])]}
    for reply in server.on_new_connections("POST", "/v2/models/count/infer", json=body):
        assert data_of(reply) == {"total": [3]}
    assert all(r.json() == index for r in server.on_new_connections("POST", "/v2/repository/index"))
    [metrics] = server.on_new_connections("GET", "/metrics", 1)
    assert f'plait_requests_total{{model="kept",status="200"}} {counted + 4}' in metrics.text
    assert "plait_worker_restarts_total 1.0" in metrics.text


def test_a_worker_that_hangs_is_passed_over_and_fails_no_load(server, folder):
    write(folder, {"patient/model.onnx": times(2)})
    with (
        httpx.Client(base_url=server.url, trust_env=False, verify=False, timeout=PATIENCE) as http,
        ThreadPoolExecutor() as pool,
    ):
        first = min(workers_of(server), key=psutil.Process.create_time)  # it would build first
        while (reply := http.get("/v2")) and holds_connection(first, reply):
            http.get("/v2", headers={"connection": "close"})
        before = http.get("/v2/models/many/stats").json()["model_stats"]
        first.suspend()
        try:
            after = http.get("/v2/models/many/stats").json()["model_stats"]
            assert [each["inference_count"] for each in after] == [
                each["inference_count"] for each in before
            ]
            assert factors(server, "many") == {3}
            assert answering_workers(server) == 1
            loading = pool.submit(http.post, "/v2/repository/models/patient/load")
            assert factors(server, "many") == {3}
        finally:
            first.kill()
        assert loading.result().status_code == 200
    wait_for(lambda: answering_workers(server) == 2)
    assert factors(server, "patient") == {2}


def test_when_all_workers_die_the_files_count(tmp_path, warm):
    write(tmp_path, {"changed.onnx": times(1), "spoilt.onnx": times(1)})
    with serve(tmp_path, "--workers", 2, env=warm) as server:
        write(tmp_path, {"changed.onnx": times(2), "spoilt.onnx": "cut"})
        for worker in workers_of(server):
            worker.kill()
        wait_for(lambda: server.log.read_text().count("a worker ended") == 2)
        assert factors(server, "changed") == {2}
        assert "no longer load" in error_of(server.infer("spoilt", ROW), 503)
