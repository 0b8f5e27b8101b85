import pytest
import tritonclient.http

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


@pytest.fixture(scope="session")
def warm(shared_cache):
    """Variables for a server that need not build what an earlier test has."""
    return {"PLAIT_CACHE_DIR": shared_cache}
