import json

import numpy as np

import plait
from tests.helpers import assert_close, assert_same_bits, encoder, normal, tokens
from tests.runtime.models import RECURRENCE


def test_hooks_see_every_step_and_its_results():
    interpreter, feeds = plait.Interpreter(plait.load(encoder())), tokens(2, 7)
    expected, twin = interpreter.run(feeds), interpreter.clone()
    before, after = [], []
    remove = interpreter.add_hook(before.append, after.append)
    assert_same_bits(interpreter.run(feeds), expected)
    twin.run(feeds)
    remove()
    interpreter.run(feeds)
    ops = [step.op for step in interpreter.describe().steps]
    assert [event.op for event in before] == [event.op for event in after] == ops
    seen = {name: array for event in after for name, array in event.outputs.items()}
    assert {"x", "c0", "g", "hidden"} <= set(seen)
    assert_close(seen, interpreter.run(feeds, list(seen)))


def test_hooks_fire_inside_sub_blocks():
    interpreter, events = plait.Interpreter(plait.load(RECURRENCE)), []
    interpreter.add_hook(after=events.append)
    means = interpreter.run({"x": normal(2, 8), "trips": 3})["means"]
    inside = [event.outputs["m"] for event in events if event.op == "ReduceMean"]
    np.testing.assert_array_equal(inside, means)
    assert {event.depth for event in events if event.op in ("Dense", "ReduceMean")} == {1}


def test_a_profile_maps_to_source_nodes_and_exports_a_chrome_trace(tmp_path):
    interpreter = plait.Interpreter(plait.load(RECURRENCE))
    profile = interpreter.profile({"x": normal(2, 8), "trips": 2})
    loop, *inner, last = profile.steps
    assert (loop.op, loop.sources, last.sources) == ("Loop", ("make_grown",), ("make_y",))
    assert profile.times.started <= loop.started < last.ended <= profile.times.ended
    assert all(loop.started <= step.started < step.ended <= loop.ended for step in inner)
    assert "2 x Dense (native)" in str(profile)
    profile.save_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(e["name"], e["ph"], e["args"]["sources"]) for e in events] == [
        (step.op, "X", list(step.sources)) for step in profile.steps
    ]


def test_the_report_covers_clones():
    interpreter = plait.Interpreter(plait.load(encoder(seed=33)))
    interpreter.clone().run_many([tokens(1, 3), tokens(1, 4)])
    interpreter.run(tokens(1, 3), "g")
    report = interpreter.report()
    assert (report.runs.succeeded, report.runs.executions, report.runs.failed) == (3, 2, 0)
    assert [(list(build.fetches), build.plans) for build in report.builds] == [
        (["hidden", "pooled"], 2),
        (["g"], 1),
    ]
    assert 0 < interpreter.last_times.started < interpreter.last_times.ended
