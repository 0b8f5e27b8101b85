"""Builds that are chosen by the feeds, and loops that run natively."""

import numpy as np
import pytest

import plait
from tests.helpers import (
    assert_close,
    assert_same_bits,
    ints,
    model_bytes,
    normal,
    portable,
    program,
)
from tests.zoo.oracle import reference_outputs, reference_session

RATES = model_bytes(
    """(float[n, m] x, int64 rate) => (float[?, ?] y) {
        fast = Equal(rate, high)
        y = If(fast) <
            then_branch = a () => (float[?, ?] sum) { sum = Add(x, three) },
            else_branch = b () => (float[?, ?] either) {
                size = Size(x)  small = Less(size, five)
                either = If(small) <
                    then_branch = c () => (float[?, ?] negated) { negated = Neg(x) },
                    else_branch = d () => (float[?, ?] squared) { squared = Mul(x, x) }
                >
            }
        >
    }""",
    high=np.array(16000),
    five=np.array(5),
    three=normal(3),
)

COUNTING = model_bytes(
    """(float[n, 8] x, int64 trips, float limit, float[?] table)
        => (float[?, 8] y, float[?] picks) {
        y, picks = Loop(trips, yes, x) <
            body = step (int64 i, bool go, float[?, 8] state)
                => (bool more, float[?, 8] next, float pick) {
                pick = Gather(table, i)  more = Less(pick, limit)
                p = MatMul(state, w)  s = Add(p, pick)  next = Tanh(s)
            }
        >
    }""",
    w=normal(8, 8) / 9,
    yes=np.array(True),
)


def test_branches_on_fed_scalars_and_shapes_are_resolved_before_the_run():
    interpreter, session = plait.Interpreter(plait.load(RATES)), reference_session(RATES)
    # From the second round on, these take shortcuts, which must not mix the rates up.
    for rows, rate in [(1, 16000), (1, 8000), (2, 8000), (2, 16000), (1, 44100)] * 3:
        feeds = {"x": normal(rows, 3), "rate": np.array(rate)}
        assert_close(interpreter.run(feeds), reference_outputs(session, feeds))
        assert [step.kind for step in interpreter.describe(feeds).steps] == ["native"]
        assert interpreter.run_if_cheap(feeds) is not None


def test_preparing_compiles_every_branch(empty_cache):
    interpreter = plait.Interpreter(plait.load(RATES))
    interpreter.prepare()
    before = plait.cache_stats()["kernel"].created
    for rows, rate in [(1, 16000), (1, 8000), (2, 8000)]:
        interpreter.run({"x": normal(rows, 3), "rate": rate})
    assert plait.cache_stats()["kernel"].created == before


def test_a_shortcut_is_not_taken_for_another_fed_shape():
    model = program(
        "(float[1] x, int64[2] shape) => (float[?, ?] y) { e = Expand(x, shape)  y = Neg(e) }"
    )
    interpreter = plait.Interpreter(model)
    for shape in [(2, 3), (2, 3), (4, 1), (2, 3)]:
        assert interpreter.run({"x": normal(1), "shape": ints(*shape)})["y"].shape == shape


def test_feeds_with_unusual_shapes_get_a_general_build():
    model = model_bytes(
        """(float[n] x, float[m] like) => (float[?] y) {
            count = Shape(like)  first = Sub(count, three)  part = Slice(x, first, count)
            y = Neg(part)
        }""",
        three=ints(3),
    )
    interpreter, session = plait.Interpreter(plait.load(model)), reference_session(model)
    assert interpreter.describe().fetches == {"y": "float32[3]"}
    for n, m in [(9, 4), (4, 6), (2, 2), (9, 0), (0, 5), (9, 9)]:
        feeds = {"x": normal(n), "like": normal(m)}
        assert_close(interpreter.run(feeds), reference_outputs(session, feeds))


COUNTS = {
    "an extent": "count = Shape(like)",
    "a fed number": "count = Max(fed, zero)",
    "a result": "found = NonZero(like)  count = Shape <start = 1> (found)",
}


@pytest.mark.parametrize("in_branch", [False, True])
@pytest.mark.parametrize("source", COUNTS)
def test_a_computed_zero_in_a_reshape_copies_the_extent(source, in_branch):
    body = f"{COUNTS[source]}  shape = Concat <axis = 0> (count, rest)  r = Reshape(x, shape)"
    if in_branch:
        branch = f"b () => (float[?, ?] r) {{ {body} }}"
        body = f"""top = ReduceMax <keepdims = 0> (x)  flag = IsNaN(top)
            chosen = If(flag) <then_branch = {branch}, else_branch = {branch}>"""
    result = "chosen" if in_branch else "r"
    model = model_bytes(
        f"""(float[n, m] x, float[k] like, int64[1] fed) => (float[?, ?] y, int64[2] extents) {{
            {body}  y = Neg({result})  extents = Shape({result})
        }}""",
        zero=ints(0),
        rest=ints(-1),
    )
    interpreter, session = plait.Interpreter(plait.load(model)), reference_session(model)
    requests = [{"x": normal(3, 4), "like": normal(n), "fed": ints(n)} for n in (2, 0, 6, 0, 2)]
    for feeds, grouped in zip(requests, interpreter.run_many(requests), strict=True):
        assert_close(grouped, reference_outputs(session, feeds))
        assert_close(interpreter.run(feeds), grouped)


@pytest.mark.parametrize(("trips", "limit"), [(1, 9), (2500, 9), (2500, 0.5)])
def test_loops_with_fixed_shapes_need_no_python_between_trips(trips, limit):
    table = np.linspace(0, 1, 2500, dtype=np.float32)
    feeds = {
        "x": normal(3, 8),
        "trips": np.array(trips),
        "limit": np.array(limit, np.float32),
        "table": table,
    }
    interpreter = plait.Interpreter(plait.load(COUNTING))
    before = plait.cache_stats()["plan"].hits
    outputs = interpreter.run(feeds)
    assert plait.cache_stats()["plan"].hits - before < 10
    assert_close(outputs, reference_outputs(reference_session(COUNTING), feeds))
    if trips == 1:
        assert_same_bits(outputs, interpreter.profile(feeds).outputs)


def test_a_trip_that_fails_is_named():
    feeds = {"x": normal(3, 8), "trips": 50, "limit": 9, "table": normal(20)}
    with pytest.raises(plait.InputError, match="index 20"):
        plait.Interpreter(plait.load(COUNTING)).run(feeds)


@pytest.mark.parametrize("states", ["sum, b", "b, sum", "item, a"])
def test_scans_carry_states_that_are_computed_kept_or_swapped(states):
    first, second = states.split(", ")
    model = program(
        f"""(float[2] p, float[2] q, float[2, t] x) => (float[2] u, float[2] v, float[2, ?] y) {{
            u, v, y = Scan(p, q, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [1], scan_output_directions = [1],
                body = step (float[2] a, float[2] b, float[2] item)
                    => (float[2] c, float[2] d, float[2] e) {{
                    sum = Add(a, item)  c = Identity({first})  d = Identity({second})
                    e = Mul(sum, b)
                }}
            >
        }}"""
    )
    feeds = {"p": normal(2), "q": normal(2, seed=1), "x": normal(2, 7)}
    assert_close(plait.Interpreter(model).run(feeds), portable(model, feeds))


def test_text_labels_do_not_keep_a_classifier_from_its_shortcut():
    model = program(
        """(float[n, m] x) => (string[n] label) {
            best = ArgMax <axis = 1, keepdims = 0> (x)  label = Gather(names, best)
        }""",
        names=np.array(["oak", "elm"], object),
    )
    interpreter, scores = plait.Interpreter(model), np.eye(3, dtype=np.float32)
    assert interpreter.run({"x": scores[:2]})["label"].tolist() == ["oak", "elm"]
    assert interpreter.run_if_cheap({"x": scores[1::-1]})["label"].tolist() == ["elm", "oak"]
    with pytest.raises(plait.InputError, match="index 2 is out of range"):
        interpreter.run({"x": scores[1:]})


def test_a_flag_of_shape_one_chooses_a_branch_as_in_merged_decoders():
    model = program(
        """(float[n] x, float[m] past, bool[1] use_cache) => (float[?] y) {
            y = If(use_cache) <
                then_branch = a () => (float[?] all) { all = Concat <axis = 0> (past, x) },
                else_branch = b () => (float[?] new) { new = Relu(x) }
            >
        }"""
    )
    interpreter = plait.Interpreter(model)
    for flag in (True, False, True, False):
        feeds = {"x": normal(2), "past": normal(3), "use_cache": np.array([flag])}
        assert_close(interpreter.run(feeds), portable(model, feeds))
        assert {step.kind for step in interpreter.describe(feeds).steps} == {"native"}


def test_noise_is_drawn_first_and_does_not_split_a_segment():
    model = program(
        "(float[n] x) => (float[n] y) { s = Softmax(x)  r = RandomNormalLike(s)  y = Add(s, r) }"
    )
    interpreter, feeds = plait.Interpreter(model), {"x": normal(4000)}
    assert len({s.task for s in interpreter.describe().steps if s.kind == "native"}) == 1
    first, second = (interpreter.run(feeds)["y"] for _ in range(2))
    assert 0.9 < first.std() < 1.1
    assert (first != second).any()


def test_what_follows_a_loop_or_a_scan_is_native():
    model = program(
        """(float[t, 2] x, int64 trips) => (float[?, 2] y, float[?, 2] z) {
            scanned = Scan(x) <num_scan_inputs = 1,
                body = each (float[2] item) => (float[2] e) { e = Relu(item) }>
            looped = Loop(trips, "") <
                body = step (int64 i, bool go) => (bool more, float[2] row) {
                    more = Identity(go)  row = Gather(x, i)
                }
            >
            y = Neg(scanned)  z = Neg(looped)
        }"""
    )
    interpreter = plait.Interpreter(model)
    assert {s.op for s in interpreter.describe().steps if s.kind != "native"} == {"Loop", "Scan"}
    for count in (3, 0):
        feeds = {"x": normal(count, 2), "trips": np.array(count)}
        assert_close(interpreter.run(feeds), {"y": -np.maximum(feeds["x"], 0), "z": -feeds["x"]})
