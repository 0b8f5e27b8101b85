"""The console in headless Chromium, against real servers."""

import ast
import json
import os
import re
import subprocess
import sys
from urllib.parse import urlencode

import onnx
import pytest
from onnx import TensorProto, helper

from tests.server.process import serve
from tests.server.samples import DIGITS, SEVEN, assert_reads_digits, data_of, save_model, tensor

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api", reason="needs the browser extra").expect

MARKUP = "<img src=x> '$HOME' \"a\\b\" & #1?"
KEY = "a-key-for-this-test"
BLOCKS = 150


def save_graph(path, nodes, x, y, dtype, weights=()):
    ends = ([helper.make_tensor_value_info(name, dtype, ["n", 4])] for name in (x, y))
    graph = helper.make_graph(nodes, "graph", *ends, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]), path)


def save_deep(path):
    """Blocks of two branches that are joined again, with little to fuse."""
    nodes = []
    for n in range(BLOCKS):
        for op, inputs, name in [
            ("MatMul", [f"{n}/x", "w"], f"{n}/left"),
            ("MatMul", [f"{n}/x", "v"], f"{n}/right"),
            ("Softmax", [f"{n}/left"], f"{n}/a"),
            ("Softmax", [f"{n}/right"], f"{n}/b"),
            ("Add", [f"{n}/a", f"{n}/b"], f"{n + 1}/x"),
        ]:
            nodes.append(helper.make_node(op, inputs, [name], f"node/{name}"))
    weights = [
        helper.make_tensor(name, TensorProto.FLOAT, [4, 4], [i / scale for i in range(16)])
        for name, scale in [("w", 16), ("v", -8)]
    ]
    save_graph(path, nodes, "0/x", f"{BLOCKS}/x", TensorProto.FLOAT, weights)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    negate = helper.make_node("Neg", [f"x {MARKUP}"], [f"y {MARKUP}"], f"node {MARKUP}")
    save_graph(
        folder / f"{MARKUP}.onnx", [negate], *negate.input, *negate.output, TensorProto.INT64
    )
    save_deep(folder / "deep.onnx")
    save_model("count", folder / "count.onnx")
    save_model("scale", folder / "scale.onnx")
    (folder / "broken.onnx").write_text("not a model")
    with serve(DIGITS, folder, "--allow-inspect") as running:
        yield running


@pytest.fixture(scope="module")
def locked():
    with serve(DIGITS, env={"PLAIT_API_KEY": KEY}) as running:
        yield running


def visit(page, server, model):
    page.goto(f"{server.url}/#{urlencode({'model': model})}")
    expect(page.locator("#body")).to_have_value(re.compile("inputs"))


def press(page, name):
    page.get_by_role("button", name=name).click()


def send(page, *inputs, status="200"):
    if inputs:
        page.fill("#body", json.dumps({"inputs": inputs}))
    press(page, "Send")
    expect(page.locator("#outcome")).to_contain_text(status)
    return page.text_content("#result")


def run_copies(page, **variables):
    """What the copied curl and Python each print."""
    for name, runner, parse in [
        ("curl", ["sh", "-c"], json.loads),
        ("Python", [sys.executable, "-c"], ast.literal_eval),
    ]:
        page.evaluate("navigator.clipboard.writeText('')")
        press(page, f"Copy as {name}")
        expect(page.locator("#result")).to_contain_text("curl" if name == "curl" else "urlopen")
        code = page.evaluate("navigator.clipboard.readText()")
        assert KEY not in code
        environment = {"PATH": os.environ["PATH"], **variables}
        yield parse(subprocess.check_output([*runner, code], env=environment, text=True))


def test_it_lists_models_with_their_state_and_signature(page, server):
    visit(page, server, "digits")
    expect(page.locator("#signature")).to_contain_text("pixelsFP32 [-1, 64]")
    expect(page.locator("#models a")).to_have_count(6)
    page.get_by_role("link", name="broken unavailable").click()
    index = server.http.post("/v2/repository/index").json()
    [reason] = (entry["reason"] for entry in index if entry["name"] == "broken")
    expect(page.locator("#reason")).to_have_text(reason)
    expect(page.locator("#send")).to_be_hidden()


def test_the_example_is_answered_and_a_mistake_is_explained(page, server):
    visit(page, server, "digits")
    assert_reads_digits(json.loads(send(page))["outputs"][0]["data"])
    assert "'pixels'" in send(page, SEVEN | {"data": [1]}, status="400")


def test_nan_is_shown_and_a_long_result_is_cut(page, server):
    visit(page, server, "scale")
    x = tensor("x", "FP32", [1, 1000], [float("nan"), *range(999)])
    result = send(page, x, tensor("by", "FP32", [], [1]))
    assert "[NaN, 0.0, 1.0" in result
    assert "… 744 more]" in result


def test_figures_follow_the_traffic(page, server):
    visit(page, server, "count")
    expect(page.locator("#median strong")).to_have_text(re.compile("^\\W$"))
    for _ in range(7):
        data_of(server.infer("count", tensor("times", "INT64", [], [3])))
    expect(page.locator("#rate")).to_contain_text(re.compile(r"[1-9][\d.]*/s7 in all"))
    expect(page.locator("#median")).to_contain_text(re.compile(r"\d .?sp99 [\d.,]+ .?s"))
    expect(page.locator("#group")).to_contain_text("17 executions")
    expect(page.locator("#cache-rates")).to_contain_text(re.compile(r"plan\d+%"))
    expect(page.locator("#rate strong")).to_have_text("0/s")


def test_names_stay_text_and_integers_keep_their_digits(page, server):
    visit(page, server, MARKUP)
    numbers = [2**63 - 1, 2**53 + 1, 0, -1]
    replies = [json.loads(send(page, tensor(f"x {MARKUP}", "INT64", [1, 4], numbers)))]
    for reply in [*replies, *run_copies(page)]:
        [output] = reply["outputs"]
        assert (output["name"], output["data"]) == (f"y {MARKUP}", [-n for n in numbers])
    expect(page.locator("#name")).to_have_text(MARKUP)
    expect(page.locator("#signature")).to_contain_text(f"x {MARKUP}")
    expect(page.locator("#step")).to_contain_text(f"node {MARKUP}")
    expect(page.locator("#rate")).to_contain_text("3 in all")
    expect(page.locator("main img, nav img")).to_have_count(0)


def test_a_large_graph_is_searched_and_linked_to_its_timeline(page, server):
    visit(page, server, "deep")
    steps = server.http.get("/v2/models/deep/graph").json()["steps"]
    assert len(steps) >= 600
    expect(page.get_by_role("option")).to_have_count(len(steps))
    chosen = page.get_by_role("option", selected=True)

    page.locator("#find").press_sequentially("node/120/right")
    expect(chosen).to_contain_text("node/120/right")
    expect(page.locator("#step")).to_contain_text("node/120/right MatMul")
    page.fill("#find", "node/121/")
    expect(chosen).to_contain_text("node/121/x")
    page.press("#find", "Enter")
    expect(chosen).to_contain_text("node/121/left")
    page.fill("#find", "")
    expect(page.locator(".dim")).to_have_count(0)

    press(page, "Time this request")
    expect(page.locator("#timeline i")).to_have_count(len(steps))
    page.locator("#timeline i[data-step='500']").dispatch_event("click")
    page.locator("#steps").scroll_into_view_if_needed()
    expect(chosen).to_be_in_viewport()
    expect(page.locator("#step")).to_contain_text(steps[500]["sources"][0])
    page.press("#steps", "ArrowDown")
    expect(page.locator("#timeline .chosen")).to_have_attribute("data-step", "501")


def test_a_sub_block_gets_a_track_of_its_own(page, server):
    visit(page, server, "count")
    page.fill("#body", json.dumps({"inputs": [tensor("times", "INT64", [], [5])]}))
    press(page, "Time this request")
    expect(page.locator(".track")).to_have_count(2)
    page.fill("#body", "{}")
    press(page, "Time this request")
    expect(page.locator("#graph-note")).to_contain_text("inputs")


def test_it_asks_for_a_key_and_then_works(page, locked):
    page.goto(locked.url)
    page.fill("#key", "not-the-key")
    press(page, "Connect")
    expect(page.get_by_role("alert")).to_have_text("The key was refused.")
    page.fill("#key", f" {KEY} ")
    press(page, "Connect")
    expect(page.locator("#body")).to_have_value(re.compile("pixels"))
    for reply in [json.loads(send(page)), *run_copies(page, API_KEY=KEY)]:
        assert_reads_digits(reply["outputs"][0]["data"])
    page.reload()
    expect(page.locator("#graph-note")).to_contain_text("--allow-inspect")


def test_it_says_when_the_server_is_away(page, server):
    visit(page, server, "digits")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_api_page_needs_no_other_host(page, server):
    visit(page, server, "digits")
    page.get_by_role("link", name="API").click()
    expect(page.locator(".opblock").first).to_be_visible()
