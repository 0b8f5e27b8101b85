"""The app under an ASGI host other than our own, and the routes that show a model's inside."""

import asyncio
from contextlib import contextmanager

import httpx
import pytest
from uvicorn import Config
from uvicorn.lifespan.on import LifespanOn

import plait
from plait_server.service import make_app
from plait_server.settings import ServeSettings
from tests.server.samples import DIGITS, SEVEN, assert_reads_digits, data_of, error_of


@contextmanager
def hosted(*sources, **settings):
    """Gives a function that makes one request, below a prefix."""
    app = make_app(list(map(str, sources)), ServeSettings(**settings))
    http = httpx.AsyncClient(
        transport=httpx.ASGITransport(app, root_path="/api"), base_url="http://host/api"
    )
    with asyncio.Runner() as runner:
        lifespan = LifespanOn(Config(app, interface="asgi3", log_config=None))
        runner.run(lifespan.startup())
        yield lambda *args, **options: runner.run(http.request(*args, **options))
        runner.run(lifespan.shutdown())


def test_the_app_is_ready_after_its_lifespan_starts():
    with hosted(DIGITS, api_key="key") as ask:
        assert ask("GET", "/v2/health/ready").status_code == 200
        assert error_of(ask("GET", "/v2/models/digits"), 401)
        headers = {"x-api-key": "key"}
        reply = ask("POST", "/v2/models/digits/infer", json={"inputs": [SEVEN]}, headers=headers)
        assert_reads_digits(data_of(reply)["probabilities"])
        for method, route in (("GET", "graph"), ("POST", "timeline")):
            reply = ask(method, f"/v2/models/digits/{route}", headers=headers)
            assert "--allow-inspect" in error_of(reply, 403)


def test_an_empty_repository_is_not_ready(tmp_path):
    with pytest.raises(plait.ModelError, match="found no model"), hosted(tmp_path):
        pass
    with hosted(tmp_path, allow_control=True) as ask:
        assert error_of(ask("GET", "/v2/health/ready"), 503) == "no model is ready"
        assert ask("GET", "/metrics").status_code == 200


def test_the_graph_and_a_timeline_name_the_same_steps():
    with hosted(DIGITS, allow_inspect=True) as ask:
        graph = ask("GET", "/v2/models/digits/graph").json()
        timeline = ask("POST", "/v2/models/digits/timeline", json={"inputs": [SEVEN]}).json()
        assert "pixels" in error_of(ask("POST", "/v2/models/digits/timeline", json={"inputs": []}))
    assert {name for step in graph["steps"] for name in step["sources"]} <= set(graph["nodes"])
    assert graph["nodes"]["hidden_product"] == "MatMul"
    assert timeline["graph"]["steps"] == graph["steps"]
    assert [span["step"] for span in timeline["spans"]] == [s["index"] for s in graph["steps"]]


def test_a_scrape_does_not_list_the_cache_each_time_and_has_the_devices(monkeypatch):
    scans = []
    figures = dict.fromkeys(plait.DeviceStats.__dataclass_fields__, 3)
    monkeypatch.setattr(plait, "disk_cache_bytes", lambda: scans.append(1) or 5)
    monkeypatch.setattr(plait, "device_stats", lambda: {"cuda:0": plait.DeviceStats(**figures)})
    with hosted(DIGITS) as ask:
        texts = [ask("GET", "/metrics").text for _ in range(3)]
    assert len(scans) == 1
    assert "plait_disk_cache_bytes 5.0" in texts[-1]
    assert 'plait_device_replays_total{device="cuda:0"} 3.0' in texts[-1]
