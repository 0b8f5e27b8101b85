import os
import signal

import pytest
from hypothesis import HealthCheck, settings

import plait

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A background job ignores SIGINT, and would pass that on to the servers that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def pytest_collection_finish(session):
    """The other tests are about the CPU, which is not the default place where there is a GPU."""
    if not any(item.get_closest_marker("gpu") for item in session.items):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Tests never touch the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["PLAIT_CACHE_DIR"] = str(folder)
    plait.set_cache_dir(folder)
    return folder


@pytest.fixture
def empty_cache(tmp_path, shared_cache):
    """A cache folder of this test's own, with nothing in memory either."""
    plait.set_cache_dir(tmp_path / "cache")
    plait.clear_caches()
    yield tmp_path / "cache"
    plait.set_cache_dir(shared_cache)
