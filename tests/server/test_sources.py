"""What each form of SOURCE stands for."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import onnx
import pytest

import plait
from plait_server.hub import HubModel
from plait_server.sources import find_sources
from tests.server.process import command
from tests.server.samples import DIGITS, IRIS, assert_reads_digits, save_model

COMMIT = "1" * 40


def names(*texts):
    return [source.name for source in find_sources([str(text) for text in texts])]


def test_files_folders_and_repositories(tmp_path):
    for file in ("plain.onnx", "other.onnx", "v1.2/model.onnx", "triton/1/model.onnx", ".hid.onnx"):
        save_model("lookup", tmp_path / file)
    (tmp_path / "notes.txt").write_text("not a model")
    assert names(tmp_path) == ["other", "plain", "triton", "v1.2"]
    assert names(tmp_path / "plain.onnx", f"{tmp_path}/v1.2/") == ["plain", "v1.2"]
    assert names(f"mine={tmp_path}/triton") == ["mine"]
    assert "digits" in names()
    assert names(save_model("lookup", tmp_path / "clone/onnx/model.onnx").parents[1]) == ["clone"]


def test_a_repository_with_one_loose_file_keeps_its_folders(tmp_path):
    for file in ("loose.onnx", "boxed/1/model.onnx"):
        save_model("lookup", tmp_path / file)
    assert names(tmp_path) == ["boxed", "loose"]


def test_what_is_ambiguous_is_refused(tmp_path):
    for file in ("b/x.onnx", "b/y.onnx"):
        save_model("lookup", tmp_path / file)
    with pytest.raises(plait.ModelError, match="holds several models"):
        names(f"one={tmp_path}/b")
    with pytest.raises(plait.ModelError, match="both be named 'digits'"):
        names(DIGITS, f"digits={tmp_path}/b/x.onnx")


@pytest.mark.parametrize(
    ("text", "file", "revision"),
    [
        ("hf:owner/repo", None, None),
        ("hf:owner/repo/onnx/model.onnx", "onnx/model.onnx", None),
        ("hf:owner/repo/onnx/model.onnx@refs/pr/3", "onnx/model.onnx", "refs/pr/3"),
        ("hf://owner/repo@v2/onnx/model.onnx", "onnx/model.onnx", "v2"),
    ],
)
def test_hub_sources(text, file, revision):
    [source] = find_sources([text])
    assert (source.name, source.location) == ("repo", HubModel("owner/repo", file, revision))


@pytest.fixture
def hub(tmp_path):
    """A stand-in for the hub on loopback, whose models keep their weights in a second file."""
    folder, requests = tmp_path / "remote", []
    (folder / "onnx").mkdir(parents=True)
    model = onnx.load(DIGITS / "model.onnx")
    onnx.save(model, folder / "onnx/net.onnx", save_as_external_data=True, location="weights.bin")
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*")}
    iris = {f"inference{path.suffix}": path.read_bytes() for path in IRIS.glob("model.*")}
    repositories = {"repo": files, "paddle": iris | {"config.json": b"{}"}}

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            requests.append(self.path)
            files = repositories[self.path.partition("/owner/")[2].partition("/")[0]]
            if self.path.startswith("/api/models/"):
                entries = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]
                body = json.dumps(entries).encode()
            else:
                body = files.get(self.path.split("/", 5)[-1], b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", len(body))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            if not body:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_GET = do_HEAD = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": tmp_path / "hub",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1,
            "HF_HUB_DISABLE_TELEMETRY": 1,
            "PLAIT_CACHE_DIR": tmp_path / "cache",
        }

        def run(*args, example=DIGITS):
            return command("run", *args, example / "request.json", env=env)

        yield run, requests
        server.shutdown()


def test_a_hub_model_is_fetched_once_with_its_external_data(hub):
    run, requests = hub
    first = run("hf:owner/repo")
    assert first.returncode == 0, first.stderr
    assert_reads_digits(json.loads(first.stdout)["outputs"][0]["data"])
    assert f"/owner/repo/resolve/{COMMIT}/onnx/weights.bin" in requests

    requests.clear()
    assert run("hf:owner/repo/onnx/net.onnx").stdout == first.stdout
    assert requests == []
    assert run("hf:owner/repo/onnx/net.onnx", "--refresh").stdout == first.stdout
    assert "/owner/repo/resolve/main/onnx/net.onnx" in requests


def test_a_paddle_model_comes_from_the_hub_with_its_weights(hub):
    run, _ = hub
    fetched, local = (run(source, example=IRIS) for source in ("hf:owner/paddle", IRIS))
    assert json.loads(fetched.stdout)["outputs"] == json.loads(local.stdout)["outputs"]


def test_a_file_that_the_hub_lacks(hub):
    run, _ = hub
    result = run("hf:owner/repo/absent.onnx")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(
        "plait: error: cannot fetch hf:owner/repo/absent.onnx: the repository lacks this file"
    )
