"""`plait run`, `inspect` and `build`, and how `plait serve` starts and stops."""

import json
import re
import signal
import socket

import numpy as np
import pytest

import plait
from plait_server.feed_files import read_feeds
from tests.server.process import command, serve
from tests.server.samples import DIGITS, PIXELS, SEVEN, assert_reads_digits, data_of, save_model


def failure_of(result):
    assert result.returncode > 0
    [line] = result.stderr.splitlines()
    return line


def test_run_prints_or_saves(tmp_path):
    printed = command("run", DIGITS, DIGITS / "request.json")
    assert_reads_digits(json.loads(printed.stdout)["outputs"][0]["data"])

    np.save(tmp_path / "seven.npy", PIXELS)
    options = "--fetch", "hidden,probabilities", "--output", "out.npz"
    assert command("run", DIGITS, *options, "seven.npy", cwd=tmp_path).returncode == 0
    with np.load(tmp_path / "out.npz") as saved:
        assert saved["hidden"].shape == (1, 128)
        assert_reads_digits(saved["probabilities"])


@pytest.fixture
def feeds_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.array([[1.5, -np.inf]], ">f8"))
    np.save("count.npy", np.array(2))
    np.savez("both.npz", x=np.array([[1.5, -np.inf]], np.float32), by=2.0)
    np.save("pickled.npy", np.array([{}]))
    np.save("huge.npy", np.array(1e300))
    for name, text in {
        "both.json": '\ufeff{"by": 2, "x": [[1.5, -Infinity]]}',
        "two.json": "2",
        "twice.json": '{"by": 2, "by": 3}',
        "null.json": '{"x": [[1, null]]}',
        "typo.json": '{"bye": 2}',
    }.items():
        (tmp_path / name).write_text(text, "utf-8")
    program = plait.load(save_model("scale", tmp_path / "scale.onnx"))
    return lambda texts: read_feeds(texts.split(), program)[0]


@pytest.mark.parametrize(
    "texts", ["both.json", "both.npz", "x.npy by=two.json", "by=count.npy x.npy"]
)
def test_feed_files_take_the_declared_types(feeds_of, texts):
    feeds = feeds_of(texts)
    np.testing.assert_array_equal(feeds["x"], np.array([[1.5, -np.inf]], np.float32), strict=True)
    np.testing.assert_array_equal(feeds["by"], np.float32(2), strict=True)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ("x=pickled.npy", "pickled objects are never read"),
        ("count.npy", "say which input this is"),
        ("x.npy both.npz", "both.npz: input 'x' is given twice"),
        ("twice.json", "'by' is given twice"),
        ("null.json", "input 'x': element 1 is null"),
        ("by=huge.npy", "overflows float32"),
        ("typo.json", "unknown input 'bye'"),
    ],
)
def test_bad_feed_files(feeds_of, texts, cause):
    with pytest.raises(plait.InputError, match=re.escape(cause)):
        feeds_of(texts)


def test_inspect(tmp_path):
    result = command("inspect", DIGITS, DIGITS / "request.json", "--dot", tmp_path / "steps.dot")
    assert re.search(r"input +pixels +float32\[batch, 64\]", result.stdout), result.stderr
    assert re.search(r"native .*hidden_product", result.stdout)
    assert re.search(r"Planned memory: \d", result.stdout)
    assert re.fullmatch(r"(?s)digraph .* -> .*}\n", (tmp_path / "steps.dot").read_text())


def test_a_server_compiles_nothing_after_build_and_stops_cleanly(tmp_path):
    built = command("build", "--cache-dir", tmp_path)
    assert re.search(r"Built digits .* kernels compiled: [1-9]", built.stdout), built.stderr
    with serve(env={"PLAIT_CACHE_DIR": tmp_path}) as server:
        assert_reads_digits(data_of(server.infer("digits", SEVEN))["probabilities"])
        assert server.metric("plait_kernel_compiles_total") == 0
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 130
        assert "Traceback" not in server.log.read_text()


def test_build_reports_the_error_of_a_coarser_precision(warm):
    built = command("build", DIGITS, "--place", "cpu", "--precision", "bfloat16", env=warm)
    error = re.search(r"probabilities: relative L2 error of bfloat16 .*: (\S+)", built.stdout)
    assert error, built.stderr
    program, feeds = plait.load(DIGITS), {"pixels": PIXELS}
    exact, coarse = (
        plait.Interpreter(program, place="cpu", precision=precision).run(feeds)["probabilities"]
        for precision in ("float32", "bfloat16")
    )
    expected = np.linalg.norm(coarse - exact) / np.linalg.norm(exact)
    assert float(error[1]) == pytest.approx(expected, rel=0.06)


def test_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = failure_of(command("serve", "--port", port))  # the flag outranks PLAIT_PORT
    assert f"127.0.0.1:{port}: Address already in use" in line


def test_bad_sources_and_settings(tmp_path):
    (tmp_path / "cut.onnx").write_bytes((DIGITS / "model.onnx").read_bytes()[:999])
    assert "cut.onnx" in failure_of(command("serve", tmp_path / "cut.onnx"))
    assert "absent.onnx: no such file" in failure_of(command("serve", "absent.onnx"))
    assert "cuda" in failure_of(command("serve", "--watch", "--place", "cuda:99")).lower()
    assert "PLAIT_PORT" in failure_of(command("serve", env={"PLAIT_PORT": "eighty"}))
