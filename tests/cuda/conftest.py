"""CuPy is imported only inside fixtures and tests, so that the other suites do not need it."""

import pytest

import plait
from plait.runtime import places


def forget_places():
    places._devices.clear()
    for cached in (places._best_place, places._backend):
        cached.cache_clear()
    plait.clear_caches()


@pytest.fixture(scope="session")
def hardware(tmp_path_factory):
    from tests.cuda.double.hardware import Hardware

    return Hardware(tmp_path_factory.mktemp("hardware"))


@pytest.fixture(scope="session")
def simulator_cache(tmp_path_factory):
    """The simulator can run only the cubins whose making it has seen."""
    return tmp_path_factory.mktemp("simulator-cache")


@pytest.fixture
def machine(hardware, simulator_cache, shared_cache, monkeypatch):
    """A fresh simulated machine under CuPy. Any fault that a test leaves in it fails that test."""
    from plait.backends.cuda import blas
    from tests.cuda.double import api

    simulated = api.install(monkeypatch, hardware)
    monkeypatch.setattr(places, "_has_driver", lambda: True)
    plait.set_cache_dir(simulator_cache)
    forget_places()
    blas.library.cache_clear()
    yield simulated
    simulated.running.set()
    simulated.finish()
    forget_places()
    blas.library.cache_clear()
    plait.set_cache_dir(shared_cache)
    assert simulated.faults == []


@pytest.fixture(
    params=[
        pytest.param("simulated", marks=pytest.mark.cuda_sim),
        pytest.param("real", marks=pytest.mark.gpu),
    ]
)
def gpu(request):
    """A place to run on. Each test that takes it is in both suites."""
    if request.param == "simulated":
        request.getfixturevalue("machine")
    place = plait.resolve_place("cuda")
    # A real device outlives the test, and what its slots hold decides when graphs are captured.
    places._devices[place]._make_room()
    yield place
    assert plait.device_failure() is None
    assert plait.device_stats()["cuda:0"].fallbacks == 0
