"""Ray Serve. The tests are in `on_ray.py`, which runs in isolation."""

import pytest

from tests.deploy.ray_cluster import run_isolated

pytestmark = pytest.mark.cluster


def test_a_cluster_of_two_nodes():
    options = ("--verbose", "--override-ini=filterwarnings=")  # Ray warns even when imported
    assert run_isolated("-m", "pytest", *options, "tests/deploy/on_ray.py", timeout=600) == 0
