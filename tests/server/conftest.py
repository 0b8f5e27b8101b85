import orjson
import pytest
import tritonclient.http

from plait_server.protocol import json_text
from tests.server.process import serve
from tests.server.samples import DIGITS, GRAPHS, save_model


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The example model and all the small ones, with default settings."""
    folder = tmp_path_factory.mktemp("repository")
    for name in GRAPHS:
        save_model(name, folder / f"{name}.onnx")
    with serve(DIGITS, folder) as running:
        yield running


@pytest.fixture
def triton(server):
    with tritonclient.http.InferenceServerClient(server.address) as client:
        yield client


@pytest.fixture
def parsed_lengths(monkeypatch):
    """The length of each text that a JSON parser is given."""

    def noting(parse):
        return lambda text: lengths.append(len(text)) or parse(text)

    lengths = []
    monkeypatch.setattr(json_text, "parse", noting(json_text.parse))
    monkeypatch.setattr(orjson, "loads", noting(orjson.loads))
    return lengths


@pytest.fixture(scope="session")
def warm(shared_cache):
    """Variables for a server that need not build what an earlier test has."""
    return {"PLAIT_CACHE_DIR": shared_cache}
