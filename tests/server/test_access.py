"""API keys, TLS and the log."""

import json
import logging
import ssl

import httpx
import pytest
import trustme

from plait_server import logs
from tests.server.process import command, serve, wait_for
from tests.server.repositories import ROW, factor_of, times, write
from tests.server.samples import error_of

AWKWARD = 'a"b\\c\n2027-01-01 ERROR forged\x1b[31m\u2028'
KEY = {"x-api-key": "first"}


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module", params=[1, 2], ids=["one-worker", "two-workers"])
def server(request, tmp_path_factory, warm, authority):
    models = {"secret-model.onnx": times(2), f"{AWKWARD}.onnx": times(2)}
    folder = write(tmp_path_factory.mktemp("repository"), models)
    files = write(tmp_path_factory.mktemp("keys"), {"keys": "\ufeffthird \r\n\r\n# fourth\r\n"})
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(files / "cert.pem")
    certificate.private_key_pem.write_to_path(files / "key.pem")
    with serve(
        *(folder, "--workers", request.param, "--api-key-file", files / "keys"),
        *("--tls-cert", files / "cert.pem", "--tls-key", files / "key.pem"),
        *("--log-format", "json", "--access-log"),
        env=warm | {"PLAIT_API_KEY": "first, second"},
    ) as running:
        yield running


def infer(server, headers, **fields):
    body = {"inputs": [ROW], **fields}
    return server.http.post("/v2/models/secret-model/infer", json=body, headers=headers)


def test_only_a_right_key_is_let_in(server):
    for right in (KEY, {"authorization": "Bearer second"}, {"authorization": "bearer third"}):
        assert factor_of(infer(server, right)) == 2
    for wrong in ("", "firs", "first, second", "# fourth"):
        assert "API key" in error_of(infer(server, {"x-api-key": wrong}), 401)
    assert "first" not in server.log.read_text()


def test_only_probes_and_pages_need_no_key(server):
    for path in ("/", "/docs", "/static-offline-docs/swagger-ui.css", "/v2/health/ready"):
        assert server.http.get(path).status_code == 200
    document = server.http.get("/openapi.json")
    assert "secret-model" not in document.text
    assert "example" in server.http.get("/openapi.json", headers=KEY).text
    for path, item in document.json()["paths"].items():
        for method, operation in item.items():
            reply = server.http.request(method, path.format(name="secret-model", version=1))
            assert (reply.status_code == 401) == ("security" in operation) == ("health" not in path)


def test_the_certificate_verifies_and_plain_http_is_turned_away(server, authority):
    context = ssl.create_default_context()
    authority.configure_trust(context)
    assert server.url.startswith("https://")
    with pytest.raises(httpx.TransportError):
        httpx.get(server.url.replace("https", "http"), verify=False, trust_env=False)
    assert httpx.get(f"{server.url}/v2/health/live", verify=context, trust_env=False).is_success
    assert "raceback" not in server.log.read_text()


def test_records_carry_the_request_id_as_text(server):
    def records():
        lines = server.log.read_text().split("\n")[:-1]
        return {r.get("request_id"): r for r in (json.loads(x) for x in lines if x[:1] == "{")}

    infer(server, KEY, id=AWKWARD)
    infer(server, {"x-request-id": "from-a-proxy"})
    wait_for(lambda: "from-a-proxy" in records())
    assert (records()[AWKWARD]["status"], records()["from-a-proxy"]["status"]) == (200, 401)
    assert "\n2027-01-01" not in server.log.read_text()


def test_a_name_stays_text_in_a_label(server):
    server.http.headers.update(KEY)
    assert server.metric("plait_model_ready", model=AWKWARD) == 1
    del server.http.headers["x-api-key"]


def test_users_text_starts_no_line_of_a_text_log(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.start_logging("text")
    logging.captureWarnings(False)
    scope = {"method": "POST", "path": AWKWARD, "headers": [], logs.REQUEST_ID: AWKWARD}
    logs.logger.error("%s", AWKWARD, exc_info=ValueError(AWKWARD), extra=logs.about(scope))
    first, *others = capsys.readouterr().err.splitlines()
    assert f"request_id={json.dumps(AWKWARD)}" in first
    assert all(line.startswith("    ") for line in others)
    assert all(map(str.isprintable, (first, *others)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--api-key-file", "blank"), "holds no key"), (("--tls-cert", "blank"), "PEM certificate")],
)
def test_unusable_credentials_end_the_command(tmp_path, options, cause):
    result = command("serve", *options, cwd=write(tmp_path, {"blank": "\n"}))
    [line] = result.stderr.splitlines()
    assert (result.returncode, cause in line) == (1, True)
