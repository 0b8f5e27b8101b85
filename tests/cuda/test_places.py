"""What holds without a GPU, real or simulated."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait.backends.cuda.streams import START, plan_streams
from plait.runtime import places
from tests.cuda.models import linear


def test_without_a_driver_nothing_of_cuda_is_imported():
    script = """
import sys, plait
plait.runtime.places._DRIVER = "libabsent.so"
assert (plait.resolve_place(), plait.places(), plait.device_stats()) == ("cpu", ["cpu"], {})
assert plait.device_failure() is None
assert not [name for name in sys.modules if "cupy" in name or "backends.cuda" in name]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_asking_for_cuda_where_there_is_none_says_what_is_missing(monkeypatch):
    monkeypatch.setattr(places, "_devices", {})
    monkeypatch.setattr(places, "_DRIVER", "libabsent.so")
    with pytest.raises(plait.InputError, match="there is no NVIDIA driver"):
        plait.Interpreter(linear(), place="cuda")
    monkeypatch.setattr(places, "_has_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "plait.backends.cuda.device", raising=False)
    with pytest.raises(plait.InputError, match=r"install plait\[cuda13\]"):
        plait.Interpreter(linear(), place="cuda:0")


@pytest.mark.cuda_sim
def test_a_home_that_cupy_cannot_write_to_is_explained(tmp_path):
    script = """
import plait
plait.runtime.places._has_driver = lambda: True
assert plait.resolve_place() == "cpu"
"""
    (tmp_path / "file").touch()
    env = os.environ | {"CUPY_CACHE_DIR": str(tmp_path / "file/cache")}
    ended = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (ended.returncode, "CUPY_CACHE_DIR" in ended.stderr) == (0, True), ended.stderr


@pytest.mark.parametrize("place", ["gpu", "cuda:", "cuda:-1", "cpu:0", 3])
def test_an_unknown_place_is_refused(place):
    with pytest.raises(plait.InputError, match="there is no place"):
        plait.resolve_place(place)


def test_the_cpu_has_neither_tf32_nor_streams():
    with pytest.raises(plait.InputError, match="only a GPU has the precision tf32"):
        plait.Interpreter(linear(), place="cpu", precision="tf32")
    with pytest.raises(plait.InputError, match="only a GPU has streams"):
        plait.Interpreter(linear(), place="cpu").switch_stream(object())


def test_a_chain_needs_no_event_and_branches_get_a_stream_each():
    assert plan_streams([[], [0], [1, 0]]).signals == set()
    plan = plan_streams([[], [0], [0], [0], [1, 2, 3]])
    assert sorted(plan.lanes[1:4]) == [0, 1, 2]


def is_ordered(dependencies, lanes, waits):
    """Whether each step follows the upload and its needs, and the last step follows them all."""
    known, tails = {START: {START}}, {0: START}
    for step, (lane, awaited) in enumerate(zip(lanes, waits, strict=True)):
        earlier = [*awaited, *([tails[lane]] if lane in tails else [])]
        known[step], tails[lane] = {step}.union(*(known[other] for other in earlier)), step
    needs = [*dependencies, range(len(dependencies))]
    return all({START, *own} <= known[step] for step, own in enumerate(needs))


@given(st.lists(st.sets(st.integers(0, 99), max_size=3), max_size=14))
def test_the_events_are_enough_and_none_is_spare(picks):
    dependencies = [{n % step for n in own} if step else set() for step, own in enumerate(picks)]
    plan = plan_streams(dependencies)
    lanes, waits = [*plan.lanes, 0], [*plan.waits, plan.joins]
    assert is_ordered(dependencies, lanes, waits)
    for step, awaited in enumerate(waits):
        for spared in awaited:
            fewer = [*waits[:step], set(awaited) - {spared}, *waits[step + 1 :]]
            assert not is_ordered(dependencies, lanes, fewer)
