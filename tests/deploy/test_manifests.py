"""The manifests fit their schemas, and ask of the server only what it does."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from plait_server.settings import ServeSettings
from tests.deploy.kserve_schema import schema_of
from tests.server.process import serve, wait_for
from tests.server.samples import DIGITS, ROOT, SEVEN, assert_reads_digits, data_of

pytestmark = pytest.mark.image
kubernetes = pytest.importorskip("kubernetes_validate", reason="needs the image extra")
jsonschema = pytest.importorskip("jsonschema", reason="needs the image extra")

DEPLOY = ROOT / "deploy"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def check(resource):
    kubernetes.validate(resource, "1.33", strict=True)


def pod_of(name):
    spec = read(name)["spec"]
    if "template" in spec:
        return spec["template"]["spec"]
    return {key: spec[key] for key in ("containers", "volumes")}


@pytest.mark.parametrize("name", read("kubernetes/kustomization.yaml")["resources"])
def test_kubernetes_accepts_each_resource(name):
    resource = read(f"kubernetes/{name}")
    check(resource)
    resource["spec"]["mistake"] = 1
    with pytest.raises(kubernetes.ValidationError):
        check(resource)


@pytest.mark.parametrize("name", ["runtime.yaml", "inference-service.yaml"])
def test_kserve_accepts_each_resource(name):
    resource = read(f"kserve/{name}")
    kind = resource["apiVersion"].split("/")[1].capitalize() + resource["kind"]
    jsonschema.validate(resource, schema_of(kind, resource))
    resource["spec"]["mistake"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(resource, schema_of(kind, resource))


def test_compose_accepts_its_file():
    command = ["-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([sys.executable, *command, DEPLOY / "compose.yaml"], check=True)


@pytest.mark.parametrize(
    ("name", "models"),
    [("kubernetes/deployment.yaml", "/models"), ("kserve/runtime.yaml", "/mnt/models")],
)
def test_a_pods_arguments_and_probes_work(name, models):
    pod = pod_of(name)
    check({"apiVersion": "v1", "kind": "Pod", "spec": pod})
    [container] = pod["containers"]
    variables = {variable["name"] for variable in container.get("env", [])}
    assert variables <= {f"PLAIT_{option.upper()}" for option in ServeSettings.model_fields}
    assert pod.get("enableServiceLinks") is False or "PLAIT_PORT" in variables

    command, source = container["args"]
    assert command == "serve"
    with serve(source.replace("{{.Name}}", "digits").replace(models, str(DIGITS))) as server:
        assert_reads_digits(data_of(server.infer("digits", SEVEN))["probabilities"])
        paths = [value["httpGet"]["path"] for key, value in container.items() if "Probe" in key]
        assert {server.http.get(path).status_code for path in paths} == {200}


@contextmanager
def prometheus(target, folder):
    """The Compose file's Prometheus, scraping faster, with the labels that a cluster adds."""
    config = read("prometheus.yaml")
    config["global"]["scrape_interval"] = "500ms"
    [job] = config["scrape_configs"]
    job["static_configs"] = [{"targets": [target], "labels": {"namespace": "n", "pod": "p"}}]
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = ["prometheus", "--config.file=config.yaml", "--storage.tsdb.path=data"]

    def values(query):
        assert process.poll() is None
        with suppress(httpx.ConnectError):
            reply = http.get("/api/v1/query", params={"query": query})
            if reply.status_code != 503:  # it is still starting
                series = reply.raise_for_status().json()["data"]["result"]
                return [float(each["value"][1]) for each in series]
        return []

    with (
        httpx.Client(base_url=f"http://{address}", trust_env=False) as http,
        subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as process,
    ):
        try:
            yield values
        finally:
            process.kill()


def test_prometheus_computes_the_autoscalers_metric(tmp_path):
    [rule] = read("kubernetes/prometheus-adapter.yaml")["rules"]["custom"]
    [metric] = read("kubernetes/autoscaler.yaml")["spec"]["metrics"]
    assert metric["pods"]["metric"]["name"] == rule["name"]["as"]
    query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    query = query.replace("<<.LabelMatchers>>", 'namespace="n",pod="p"')

    with serve(DIGITS) as server, prometheus(server.address, tmp_path) as values:
        assert wait_for(lambda: values(query)) == [0]
        assert values(rule["seriesQuery"]) == [0]
        rows = SEVEN | {"shape": [2000, 64], "data": SEVEN["data"] * 2000}  # too many to run inline
        data_of(server.infer("digits", rows))
        wait_for(lambda: values(query) != [0])
        waited = server.metric("plait_queue_seconds_sum", model="digits")
        assert values(query) == [pytest.approx(waited)]
