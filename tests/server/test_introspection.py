"""What a server tells about itself: the API description, metrics and runtime reports."""

import json
import re
import time

import pytest

from tests.server.process import serve
from tests.server.samples import (
    PIXELS,
    SEVEN,
    assert_reads_digits,
    data_of,
    error_of,
    save_model,
    tensor,
)


def test_the_documented_example_works(server):
    document = server.http.get("/openapi.json").json()
    for path in ("/v2/models/{name}/infer", "/v2/models/{name}/versions/{version}/infer"):
        operation = document["paths"][path]["post"]
        examples = {each["name"]: each.get("example") for each in operation["parameters"]}
        body = operation["requestBody"]["content"]["application/json"]["example"]
        response = server.http.post(path.format_map(examples), json=body)
        assert_reads_digits(data_of(response)["probabilities"])


def test_the_description_is_complete(server):
    response = server.http.get("/openapi.json")
    document = response.json()
    referred_to = set(re.findall(r'"#/components/schemas/([^"]+)"', response.text))
    assert {"InferRequest", "InferResponse", "Error"} <= referred_to
    assert referred_to <= set(document["components"]["schemas"])
    for path, item in document["paths"].items():
        for operation in item.values():
            described = [p["name"] for p in operation.get("parameters", []) if p["in"] == "path"]
            assert described == re.findall(r"{(\w+)}", path)


def test_the_docs_page_needs_no_other_host(server):
    page = server.http.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert links
    for link in links:
        assert re.match(r"/\w", link)
        assert server.http.get(link).status_code == 200


@pytest.mark.parametrize("model", ["digits", "echo", "scale", "lookup", "append", "maybe"])
def test_a_models_sample_is_answered(server, model):
    sample = server.http.get(f"/v2/models/{model}/sample").json()
    assert data_of(server.infer(model, *sample["inputs"]))


def test_a_sample_file_is_shown_only_if_it_can_be_sent(tmp_path):
    def samples(model):
        return server.http.get(f"/v2/models/{model}/sample").json()["inputs"]

    x, by = tensor("x", "FP32", [1, 1], [3]), tensor("by", "FP32", [], [2])
    files = {"infinite": [x, by | {"data": [float("inf")]}], "stale": [SEVEN], "versioned": [x, by]}
    for name, inputs in files.items():
        save_model("scale", tmp_path / name / "1/model.onnx")
        (tmp_path / name / "request.json").write_text(json.dumps({"inputs": inputs}))
    with serve(tmp_path) as server:
        assert server.http.get("/openapi.json").status_code == 200
        assert samples("versioned") == [x, by]
        for name in ("infinite", "stale"):
            assert f"ignoring {tmp_path / name}" in server.log.read_text()
            assert data_of(server.infer(name, *samples(name)))["minus"] == [-0.5]


def test_requests_are_counted_and_timed(server):
    def figures():
        return [
            server.metric("plait_requests_total", model="digits", status="200"),
            server.metric("plait_requests_total", model="digits", status="400"),
            server.metric("plait_request_seconds_count", model="digits"),
            server.metric("plait_queue_seconds_count", model="digits"),
            server.metric("plait_run_seconds_bucket", model="digits", le="+Inf"),
        ]

    before = figures()
    for inputs in ([SEVEN], [SEVEN], []):
        server.infer("digits", *inputs)
    assert [new - old for new, old in zip(figures(), before, strict=True)] == [2, 1, 2, 2, 2]
    assert server.metric("plait_requests_in_flight", model="digits") == 0


def test_statistics_have_tritons_form(server, triton):
    [before] = triton.get_inference_statistics("digits")["model_stats"]
    began = time.time()
    for inputs in ([SEVEN], [SEVEN], []):
        server.infer("digits", *inputs)
    [after] = triton.get_inference_statistics("digits", "1")["model_stats"]
    assert after["last_inference"] == pytest.approx(began * 1000, rel=1e-6)
    assert (after["name"], after["version"]) == ("digits", "1")
    assert after["inference_count"] - before["inference_count"] == 2
    assert after["execution_count"] - before["execution_count"] == 2
    grown = {
        name: duration["count"] - before["inference_stats"][name]["count"]
        for name, duration in after["inference_stats"].items()
    }
    stages = ("success", "queue", "compute_input", "compute_infer", "compute_output")
    assert grown == dict.fromkeys(stages, 2) | {"fail": 1, "cache_hit": 0, "cache_miss": 0}
    everything = triton.get_inference_statistics()["model_stats"]
    assert {"digits", "echo"} <= {model["name"] for model in everything}
    assert error_of(server.http.get("/v2/models/imagined/stats"), 404)


def test_a_new_shape_makes_a_plan_and_compiles_nothing(server):
    compiles = server.metric("plait_kernel_compiles_total")
    plans = server.metric("plait_cache_created_total", cache="plan")
    pixels = PIXELS.repeat(37, axis=0)
    assert data_of(server.infer("digits", SEVEN | {"shape": [37, 64], "data": pixels.tolist()}))
    assert server.metric("plait_kernel_compiles_total") == compiles > 0
    assert server.metric("plait_cache_created_total", cache="plan") > plans
    assert server.metric("plait_disk_cache_bytes") > 0


def test_unknown_models_make_no_labels(server):
    error_of(server.infer("imagined", SEVEN), 404)
    assert "imagined" not in server.http.get("/metrics").text


def test_the_runtime_report(server):
    server.infer("digits", SEVEN)
    report = server.http.get("/v2/models/digits/runtime").json()
    assert set(report["caches"]) == {"kernel", "build", "plan"}
    [build] = report["model"]["builds"]
    assert "native" in {step["kind"] for step in build["steps"]}
