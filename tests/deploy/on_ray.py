"""Plait on a real Ray cluster of two nodes. `test_ray.py` runs this file, in isolation."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import httpx
import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from ray import serve
from ray.serve.schema import ServeDeploySchema
from tritonclient.http import InferenceServerClient, InferInput

from plait_server.ray_serve import app
from tests.deploy.ray_cluster import cluster
from tests.server.process import PATIENCE, wait_for
from tests.server.samples import (
    DIGITS,
    PIXELS,
    ROOT,
    SEVEN,
    assert_reads_digits,
    data_of,
    error_of,
    save_model,
    tensor,
)

ADDRESS = "127.0.0.1:8000"
CORES = 2


def controller():
    return serve.context._get_global_client()


def replicas():
    """The process on each node that has a running replica."""
    application = controller().get_serve_details()["applications"]["plait"]
    found = application["deployments"].get("Plait", {}).get("replicas", [])
    return {each["node_id"]: each["pid"] for each in found if each["state"] == "RUNNING"}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """The sample configuration, made quick to react. Each node has room for one replica."""
    count = tmp_path_factory.mktemp("models") / "count.onnx"
    save_model("count", count)
    config = yaml.safe_load((ROOT / "deploy/ray/serve.yaml").read_text())
    [application] = config["applications"]
    application["args"] |= {"sources": [str(DIGITS), str(count)], "max_body_size": "64KiB"}
    [deployment] = application["deployments"]
    deployment["health_check_period_s"] = 1
    deployment["autoscaling_config"] |= {
        "max_replicas": 2,
        "target_ongoing_requests": 1,
        "upscale_delay_s": 0,
        "look_back_period_s": 1,
        "metrics_interval_s": 0.5,
    }
    with (
        # The one proxy would otherwise keep to the replica on its own node until that is full.
        patch.dict(os.environ, RAY_SERVE_PROXY_PREFER_LOCAL_NODE_ROUTING="0"),
        cluster(CORES, CORES),
        httpx.Client(base_url=f"http://{ADDRESS}", timeout=PATIENCE, trust_env=False) as client,
    ):
        serve.start(proxy_location="HeadOnly")
        controller().deploy_apps(ServeDeploySchema(**config))
        wait_for(is_serving)
        wait_for(lambda: client.get("/v2/health/ready").is_success)
        yield client


def is_serving():
    status = serve.status().applications["plait"]
    assert status.status != "DEPLOY_FAILED", status
    return status.status == "RUNNING"


def infer(http, model, *inputs):
    return http.post(f"/v2/models/{model}/infer", json={"inputs": inputs})


def check_answers(http, requests=16):
    """Concurrent requests, each with an answer of its own."""

    def check(times):
        counted = data_of(infer(http, "count", tensor("times", "INT64", [], [times])))
        assert counted == {"total": [times]}
        assert_reads_digits(data_of(infer(http, "digits", SEVEN))["probabilities"])

    with ThreadPoolExecutor(requests) as pool:
        list(pool.map(check, range(500, 500 + requests)))
    return True


def both_answer(http):
    """A replica's metrics are its own, and its start time tells it from the other."""
    busy = set()

    def note_one():
        check_answers(http)
        families = text_string_to_metric_families(http.get("/metrics").text)
        values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
        if values["plait_requests_total", "digits", "200"]:
            busy.add(values["process_start_time_seconds",])
        return len(busy) == 2

    return wait_for(note_one)


def test_a_replica_is_the_same_app_on_its_share_of_cores(http):
    assert len(replicas()) == 1
    with InferenceServerClient(ADDRESS) as triton:
        pixels = InferInput("pixels", PIXELS.shape, "FP32").set_data_from_numpy(PIXELS)
        assert_reads_digits(triton.infer("digits", [pixels]).as_numpy("probabilities")[0])
    assert http.get("/v2/models/digits/runtime").json()["model"]["threads"] == CORES
    assert "pixels" in error_of(infer(http, "digits", SEVEN | {"data": [1]}))
    assert http.post("/v2/models/digits/infer", content=b" " * 2**17).status_code == 413
    assert http.get("/console/main.js").status_code == 200


def test_load_brings_up_a_replica_on_the_other_node(http):
    wait_for(lambda: check_answers(http) and len(replicas()) == 2)
    assert both_answer(http)


def test_service_recovers_when_a_replica_is_killed(http):
    wait_for(lambda: check_answers(http) and len(replicas()) == 2)
    victim, survivor = replicas().values()
    psutil.Process(victim).kill()
    wait_for(lambda: victim not in replicas().values())
    wait_for(lambda: check_answers(http) and len(replicas()) == 2)
    assert survivor in replicas().values()
    assert both_answer(http)


@pytest.mark.parametrize("option", ["allow_control", "port", "max_body_siez"])
def test_an_option_that_would_not_work_is_refused_by_name(option):
    with pytest.raises(ValueError, match=option):
        app({option: 1})
