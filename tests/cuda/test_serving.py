"""A real server process on the simulated machine."""

import re
import signal
import sys

import pytest

from tests.helpers import model_bytes, normal

pytestmark = pytest.mark.cuda_sim

SIMULATED = sys.executable, "-m", "tests.cuda.double.command"
HEALTH = "/v2/health/live", "/v2/health/ready", "/v2/models/m/ready"


def test_a_sticky_error_turns_health_red_and_ends_the_process(tmp_path, pytestconfig):
    # The GPU suite collects this file where the server's dependencies may be missing.
    from tests.server.process import serve, wait_for

    x, w, path = normal(2, 4), normal(4, 3), tmp_path / "m.onnx"
    path.write_bytes(model_bytes("(float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }", w=w))
    feed = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}
    env = {"PYTHONPATH": pytestconfig.rootpath}
    with serve(path, "--place", "cuda", env=env, plait=SIMULATED) as server:
        for _ in range(3):
            (output,) = server.infer("m", feed).json()["outputs"]
            assert output["data"] == pytest.approx((x @ w).ravel(), abs=1e-5)
        assert server.metric("plait_device_replays_total", device="cuda:0") == 1
        assert [server.http.get(route).status_code for route in HEALTH] == [200] * 3

        server.process.send_signal(signal.SIGUSR1)
        wait_for(lambda: server.infer("m", feed).is_server_error)
        assert [server.http.get(route).status_code for route in HEALTH] == [503] * 3

        server.process.send_signal(signal.SIGUSR2)
        assert server.process.wait(30) == 1
        assert re.search("plait: error: .*cudaErrorIllegalAddress", server.log.read_text())
