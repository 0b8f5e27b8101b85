import numpy as np
import pytest

import plait
from tests.helpers import assert_close, encoder, ints, normal, portable, program, tokens


@pytest.fixture(scope="module")
def interpreter():
    return plait.Interpreter(plait.load(encoder()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": None}, "missing input 'mask'"),
        ({"idz": ints(1)}, "unknown input 'idz'; did you mean 'ids'"),
        ({"ids": np.zeros((2, 5), np.int32)}, "'ids' must have dtype int64, not int32"),
        ({"ids": ints(1, 2)}, r"'ids' must have rank 2, as in \[batch, tokens\], not \[2\]"),
        ({"ids": [[1.5]]}, "'ids' holds 1.5, which is no int64"),
        ({"ids": [[1], [2, 3]]}, "'ids' is not a tensor"),
        ({"ids": [["1"]]}, "'ids' must have dtype int64, not string"),
        ({"ids": np.full((2, 5), 50)}, "index 50 from 'ids' is out of range for an axis of 50"),
        ({"ids": np.full((2, 5), -(2**63))}, f"index {-(2**63)} from 'ids'"),
        ({"mask": np.ones((2, 4), np.int64)}, r"'ids' \[2, 5\], 'mask' \[2, 4\]: Add node"),
        (tokens(1, 129), r"'ids' \[1, 129\].*\[1, 129, 48\] and \[128, 48\] do not broadcast"),
    ],
)
def test_bad_feeds_are_named_and_harm_nothing(interpreter, change, message):
    good = tokens(2, 5)
    expected = interpreter.run(good)
    with pytest.raises(plait.InputError, match=message):
        interpreter.run({name: x for name, x in (good | change).items() if x is not None})
    assert_close(interpreter.run(good), expected, 0)


def test_a_static_dim_is_checked():
    model = program("(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }")
    with pytest.raises(plait.InputError, match=r"'x' must have shape \[n, 3\], not \[2, 4\]"):
        plait.Interpreter(model).run({"x": normal(2, 4)})


def test_the_items_of_a_sequence_are_checked():
    model = program("(seq(float[n]) items) => (int64 count) { count = SequenceLength(items) }")
    assert plait.Interpreter(model).run({"items": [normal(2), [1, 2, 3]]})["count"] == 2
    with pytest.raises(plait.InputError, match="'items' must have dtype float32, not int64"):
        plait.Interpreter(model).run({"items": [normal(2), ints(1)]})


def test_dims_that_share_a_name_may_differ_if_the_graph_allows(interpreter):
    feeds = tokens(3, 5) | {"mask": tokens(1, 5)["mask"]}
    assert_close(interpreter.run(feeds), portable(interpreter.program, feeds))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, unaligned, np.ndarray.tolist, lambda x: x.astype(">i8"), np.ma.asarray],
)
@pytest.mark.parametrize("length", [2, 60])
def test_any_form_of_array_gives_the_same_answer(interpreter, form, length):
    feeds = tokens(2, length)
    expected = interpreter.run(feeds)
    assert_close(interpreter.run({name: form(x) for name, x in feeds.items()}), expected, 0)


def test_scalars_and_empty_tensors_work(interpreter):
    assert interpreter.run(tokens(0, 4))["hidden"].shape == (0, 4, 48)
    assert interpreter.run(tokens(2, 0))["hidden"].shape == (2, 0, 48)
    y = plait.Interpreter(program("(float x) => (float y) { y = Neg(x) }")).run({"x": 3})["y"]
    np.testing.assert_array_equal(y, np.array(-3, np.float32), strict=True)


def test_feeds_are_never_written_and_results_share_nothing():
    model = program(
        """(float[n] x) => (float[n] same, float[n, 1] view, float[2] weight, float[n] a,
                            float[n] twin, float[n, 1] a_view, float[n] host) {
            same = Identity(x)  view = Unsqueeze(x, axes)  weight = Identity(w)  host = Atan(x)
            a = Relu(x)  twin = Relu(x)  a_view = Unsqueeze(a, axes)
        }""",
        axes=ints(1),
        w=normal(2),
    )
    interpreter, x = plait.Interpreter(model), normal(5)
    arrays = [x, *(y for _ in range(3) for y in interpreter.run({"x": x}).values())]
    np.testing.assert_array_equal(x, normal(5))
    for number, array in enumerate(arrays):
        array[...] = number
    assert [set(array.flat) for array in arrays] == [{number} for number in range(len(arrays))]


def test_small_runs_take_a_shortcut_with_the_same_answers_and_errors():
    text = "(int64[n] i) => (float[n, 3] y) { y = Gather(w, i) }"
    interpreter = plait.Interpreter(program(text, w=normal(4, 3)))
    assert interpreter.run_if_cheap({"i": ints(0, 1)}) is None
    first = interpreter.run({"i": ints(0, 1)})["y"]
    second = interpreter.run_if_cheap({"i": ints(3, 2)})["y"]
    interpreter.run_if_cheap({"i": ints(1, 1)})
    np.testing.assert_array_equal([*first, *second], normal(4, 3)[[0, 1, 3, 2]])
    with pytest.raises(plait.InputError, match="index 4"):
        interpreter.run({"i": ints(0, 4)})
    large = {"i": np.zeros(100_000, np.int64)}
    interpreter.run(large)
    assert interpreter.run_if_cheap(large) is None


@pytest.mark.parametrize("extent", [2**20, 2**40, 2**62])
def test_a_small_feed_that_asks_for_a_huge_tensor_is_refused(extent):
    model = program("(int64[2] s) => (float[?, ?] y) { z = ConstantOfShape(s)  y = Exp(z) }")
    interpreter = plait.Interpreter(model)
    with pytest.raises(plait.MemoryLimitError, match="MiB"):
        interpreter.run({"s": ints(extent, extent)})
    with pytest.raises(plait.InputError, match=r"'s' \[2\].*negative"):
        interpreter.run({"s": ints(-1, 2)})
    assert interpreter.run({"s": ints(1, 2)})["y"].tolist() == [[1, 1]]


@pytest.mark.parametrize("name", ["scores", "g1", "centred", "split", "up"])
def test_any_value_can_be_fetched_even_if_fusion_would_remove_it(interpreter, name):
    feeds = tokens(2, 7)
    model = interpreter.program
    pruned = model.graph.between(model.graph.inputs, [model.values[name]])
    (expected,) = plait.ops.evaluate.evaluate(pruned, list(feeds.values()))
    assert_close(interpreter.run(feeds, [name]), {name: expected})


def test_any_value_can_be_fed_and_only_what_is_needed_runs(interpreter):
    feeds = tokens(2, 7)
    inner = interpreter.run(feeds, ["d"])
    assert_close(interpreter.run(inner, ["pooled"]), interpreter.run(feeds, ["pooled"]))
    steps = interpreter.describe(inner, ["pooled"]).steps
    assert [step.op for step in steps] == ["LayerNormalization", "Elementwise", "ReduceMean"]
    shifted = interpreter.run(feeds | {"shift": np.full(48, 100, np.float32)})
    assert shifted["pooled"].min() > 99


def test_kept_values_survive_in_the_scope_of_their_own_interpreter(interpreter):
    keeper = plait.Interpreter(interpreter.program, keep=["u"])
    twin, feeds = keeper.clone(), tokens(2, 7)
    assert list(keeper.run(feeds)) == ["hidden", "pooled"]
    assert_close(keeper.scope, interpreter.run(feeds, "u"))
    assert twin.scope == {}


@pytest.mark.parametrize("options", [{"threads": 0}, {"place": "tpu"}, {"order": "fast"}])
def test_bad_options_are_refused(interpreter, options):
    with pytest.raises(plait.InputError, match=next(iter(options))):
        plait.Interpreter(interpreter.program, **options)


@pytest.mark.parametrize(
    "use",
    [
        "y = Gather(x, looked_up)",
        "y = GatherElements(x, looked_up)",
        "y = GatherElements(x, table)",
        "y = Expand(x, looked_up)",
        "y = Reshape(x, looked_up)",
        "wide = Expand(one, looked_up)  size = Shape(wide)  y = Gather(x, size)",
        """y = If <then_branch = a () => (float[?] p) { p = Gather(x, looked_up) },
                   else_branch = b () => (float[?] q) { q = Neg(x) }> (go)""",
        """i = If <then_branch = a () => (int64[1] p) { p = Gather(table, id) },
                   else_branch = b () => (int64[1] q) { q = Neg(id) }> (go)  y = Gather(x, i)""",
    ],
)
def test_an_error_quotes_no_weight(use):
    model = program(
        f"""(float[n] x, int64[1] id, bool go) => (float[?] y) {{
            looked_up = Gather(table, id)  {use}
        }}""",
        table=np.full(20, 7321),
        one=normal(1),
    )
    with pytest.raises(plait.InputError, match=r"node '\w+': .*\?") as failure:
        plait.Interpreter(model).run({"x": normal(3), "id": ints(4), "go": np.array(True)})
    assert "7321" not in str(failure.value)


@pytest.mark.parametrize("op", ["Gather", "GatherElements"])
def test_an_index_into_weights_is_quoted(op):
    model = program(f"(int64[1] id) => (int64[1] y) {{ y = {op}(table, id) }}", table=np.arange(20))
    with pytest.raises(plait.InputError, match="index 25 "):
        plait.Interpreter(model).run({"id": ints(25)})


def test_shapes_that_have_passed_do_not_excuse_another_dtype_or_a_new_limit():
    model = program("(float[n, 4] x) => (float[n, 4] y) { y = Neg(x) }")
    interpreter, x = plait.Interpreter(model), normal(100_000, 4)
    for _ in range(2):
        np.testing.assert_array_equal(interpreter.run({"x": x})["y"], -x)
    with pytest.raises(plait.InputError, match="int32"):
        interpreter.run({"x": x.view(np.int32)})
    plait.set_memory_limit(1 << 20)
    try:
        with pytest.raises(plait.MemoryLimitError):
            interpreter.run({"x": x})
    finally:
        plait.set_memory_limit(None)
    plait.clear_caches()
    np.testing.assert_array_equal(interpreter.run({"x": x})["y"], -x)
