import numpy as np
import pytest

import plait
from plait.runtime.split import merge
from tests.helpers import assert_same_bits, encoder, normal, program, tokens


@pytest.mark.parametrize(("rows", "parts"), [(7, [2, 2, 3]), (2, [1, 1]), (0, [0])])
def test_a_split_batch_gives_the_whole_answer(rows, parts):
    interpreter, feeds = plait.Interpreter(plait.load(encoder())), tokens(rows, 9)
    fetch = plait.submit_split([interpreter.clone() for _ in range(3)], feeds)
    assert_same_bits(fetch.merged(), interpreter.run(feeds))
    assert [len(part["pooled"]) for part in fetch.unmerged()] == parts


def test_scalars_and_named_feeds_go_whole_to_every_part():
    text = "(float[n, 2] x, float[2] w, float s) => (float[n, 2] y) { p = Mul(x, w) y = Add(p, s) }"
    interpreter = plait.Interpreter(program(text))
    feeds = {"x": normal(5, 2), "w": normal(2), "s": np.float32(1)}
    fetch = plait.submit_split([interpreter] * 2, feeds, whole=["w"])
    assert_same_bits(fetch.merged(), interpreter.run(feeds))
    with pytest.raises(plait.InputError, match="'x' has 5, 'w' has 2"):
        plait.submit_split([interpreter] * 2, feeds)


def test_a_failing_part_fails_the_fetch():
    interpreter, feeds = plait.Interpreter(plait.load(encoder())), tokens(4, 3)
    feeds["ids"][3, 0] = 77
    with pytest.raises(plait.InputError, match="index 77"):
        plait.submit_split([interpreter] * 2, feeds).merged()


def test_empty_parts_scalars_and_sequences_merge():
    rows, empty = normal(2, 3), np.zeros((0, 9), np.int64)
    np.testing.assert_array_equal(
        merge("y", [empty, rows, None, rows]), [*rows, *rows], strict=True
    )
    np.testing.assert_array_equal(merge("y", [empty, empty]), empty, strict=True)
    assert merge("y", [np.array(1), np.array(2)]).tolist() == [1, 2]
    assert [item.shape for item in merge("y", [[rows, rows.T]] * 2)] == [(4, 3), (6, 2)]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([normal(2, 3), normal(2, 4)], r"float32\[2, 3\] and float32\[2, 4\]"),
        ([normal(2), np.zeros(2)], r"float32\[2\] and float64\[2\]"),
        ([[normal(2)], [normal(2)] * 2], r"lengths \[1, 2\]"),
    ],
)
def test_parts_that_do_not_fit_are_refused(parts, message):
    with pytest.raises(plait.InputError, match=f"cannot merge 'y'.*{message}"):
        merge("y", parts)
