"""The Dockerfile's default target, really built and run."""

import json
import os
import platform
import shutil
import signal
import socket
import subprocess
from http.client import HTTPResponse

import pytest

from tests.deploy.images import Builder, process_one
from tests.server.process import PATIENCE, wait_for
from tests.server.samples import DIGITS, ROOT, SEVEN, assert_reads_digits, data_of

pytestmark = [
    pytest.mark.image,
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and mounts need root"),
]

COMPILES = "plait_kernel_compiles_total"


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    storage = tmp_path_factory.mktemp("images")
    yield Builder(storage)
    shutil.rmtree(storage)  # gigabytes, which pytest would keep


@pytest.fixture(scope="module")
def image(builder):
    return builder.build("plait", ROOT / "Dockerfile", ROOT, BASE=builder.base())


@pytest.fixture(scope="module")
def baked(builder, image):
    recipe = ROOT / "deploy/docker/baked.Dockerfile"
    return builder.build("baked", recipe, ROOT / "models", PLAIT="localhost/plait")


def assert_answers(server, model="digits"):
    assert_reads_digits(data_of(server.infer(model, SEVEN))["probabilities"])


def test_it_holds_pinned_packages_and_their_bytecode(image):
    pins = (ROOT / "deploy/docker/constraints.txt").read_text().split()
    installed = set(image.run("pip", "freeze", "--exclude=plait").lower().replace("_", "-").split())
    assert installed
    assert installed <= set(pins), "run deploy/docker/pin.sh"
    [package] = image.root.glob("opt/plait/lib/*/site-packages/plait")
    assert len(list(package.rglob("*.pyc"))) == len(list(package.rglob("*.py"))) > 0
    assert not (image.root / "source").exists()


def test_it_serves_the_examples_without_privilege_on_a_read_only_root(image):
    with image.serve() as server:
        assert set(process_one(server).uids()) == {10001}
        assert_answers(server)
        assert server.metric("plait_disk_cache_bytes") > 0
        for path in ("/", "/console/main.js", "/docs"):
            assert server.http.get(path).status_code == 200
    assert image.config["Volumes"].keys() == {"/models", "/cache"}


def test_the_health_check_follows_the_server(image):
    kind, *check = image.config["Healthcheck"]["Test"]
    assert kind == "CMD"
    with image.serve("serve", "mine=/models", models=DIGITS) as server:
        assert_answers(server, "mine")
        port = server.address.split(":")[1]
        image.run(*check, PLAIT_PORT=port)
        process_one(server).terminate()
        server.process.wait(PATIENCE)
    with pytest.raises(subprocess.CalledProcessError) as failure:
        image.run(*check, PLAIT_PORT=port)
    assert failure.value.returncode == 1


def test_the_health_check_works_with_tls_and_keys(image):
    _, *check = image.config["Healthcheck"]["Test"]
    pem = "/home/plait/tls.pem"
    image.run(*f"openssl req -x509 -noenc -subj /CN=plait.example -keyout {pem} -out {pem}".split())
    with image.serve("serve", "--tls-cert", pem, "--api-key", "a-key") as server:
        assert server.url.startswith("https:")
        image.run(*check, PLAIT_PORT=server.http.base_url.port, PLAIT_TLS_CERT=pem)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_a_request_finish(image, workers):
    body = json.dumps({"inputs": [SEVEN]}).encode()
    head = f"POST /v2/models/digits/infer HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
    with image.serve("serve", "--workers", workers) as server:
        host, port = server.address.split(":")
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(f"{head}\r\n\r\n".encode() + body[:10])
            wait_for(lambda: server.metric("plait_requests_in_flight", model="digits"))
            process_one(server).terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                server.process.wait(1)
            connection.sendall(body[10:])
            with HTTPResponse(connection) as reply:
                reply.begin()
                assert reply.status == 200
        assert server.process.wait(PATIENCE) in (0, 128 + signal.SIGTERM)
        assert "Traceback" not in server.log.read_text()


def test_a_baked_image_compiles_nothing(baked):
    with baked.serve() as server:
        assert_answers(server)
        assert server.metric(COMPILES) == 0
        assert server.metric("plait_cache_disk_hits_total", cache="build") > 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an older x86-64 processor")
def test_a_baked_image_rebuilds_on_another_cpu(baked):
    """This processor has no AVX, so the baked code would be an illegal instruction."""
    with baked.serve(entrypoint=baked.emulating("Nehalem")) as server:
        assert_answers(server)
        assert server.metric(COMPILES) > 0
