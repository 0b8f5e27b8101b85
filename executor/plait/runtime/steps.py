"""Runs one task: a native segment for a group of requests, or a host step for one."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from numpy import empty

from plait.backends.backend import Call, Frame
from plait.errors import InputError, MemoryLimitError
from plait.graph.dims import evaluate
from plait.graph.ir import Node
from plait.graph.types import Data
from plait.kernels.segment import Segment, Step
from plait.ops.evaluate import Block, compute_node
from plait.runtime.build import HostStep
from plait.runtime.control import StepEvent, describe_step
from plait.runtime.run import Run
from plait.runtime.secrets import without_numbers


def run_host_step(step: HostStep, run: Run, blocks: Mapping[str, Block]) -> None:
    node = step.node
    run.control.check()
    _before(run, node, native=False)
    try:
        results = compute_node(node, [run.read(value) for value in node.inputs], blocks)
    except InputError as error:
        error.args = (_discreet(str(error), node, run),)
        raise
    run.write(node.outputs, results)
    names = (value.name for value in node.outputs)
    _after(run, node, False, lambda: dict(zip(names, copy.deepcopy(results), strict=True)))


def run_segment(segment: Segment, number: int, runs: Sequence[Run], threads: int) -> None:
    """One request's failure is recorded in its run, and touches no other."""
    members, calls = [], []
    for run in runs:
        try:
            calls.append(_call(segment, number, run))
            members.append(run)
        except Exception as error:
            run.fail(error)
    if not members:
        return
    frame = members[0].plan.segments[number].code.frame(calls, threads)
    stoppers = [partial(frame.stop, member) for member in range(len(members))]
    try:
        for run, stop in zip(members, stoppers, strict=True):
            run.control.stoppers.add(stop)
            if run.control.cancelled:
                stop()
        if any(run.control.hooks for run in members):
            _run_watched(segment, frame, members)
        else:
            frame.run(0, len(segment.steps))
    finally:
        frame.release()
        for run, stop in zip(members, stoppers, strict=True):
            run.control.stoppers.discard(stop)
    for member, (run, call) in enumerate(zip(members, calls, strict=True)):
        if frame.was_stopped(member):
            run.attempt(_explain_stop, segment, frame, member, run)
        else:
            run.write(segment.outputs, call.arrays[: len(segment.outputs)])


def _call(segment: Segment, number: int, run: Run) -> Call:
    _, launch, input_shapes, output_shapes = run.plan.segments[number]
    try:
        arrays = [empty(s, v.dtype) for v, s in zip(segment.outputs, output_shapes, strict=True)]
    except (MemoryError, ValueError) as error:
        raise MemoryLimitError(f"cannot allocate the results: {error}") from error
    arrays += map(run.read_as_planned, segment.inputs, input_shapes)
    return Call(launch, arrays, run.control.deadline_ns)


def _explain_stop(segment: Segment, frame: Frame, member: int, run: Run) -> None:
    if bad := frame.bad_index(member):
        node = next(step.node for step in segment.steps if step.start == bad.start)
        feeds = ", ".join(f"'{name}'" for name in run.executable.build.origins[node.outputs[0]])
        index = _discreet(str(bad.given), node, run)
        raise InputError(
            f"{node.label}: index {index}{f' from {feeds}' if feeds else ''} "
            f"is out of range for an axis of {bad.extent}"
        )
    run.control.check()


def _discreet(message: str, node: Node, run: Run) -> str:
    secrets = run.executable.build.secrets
    return message if secrets.isdisjoint(node.outputs) else without_numbers(message)


def _run_watched(segment: Segment, frame: Frame, members: Sequence[Run]) -> None:
    """Step by step, with the hooks in between."""

    def notify(report: Callable[[int, Run], None]) -> None:
        for member, run in enumerate(members):
            if not frame.was_stopped(member):
                run.attempt(report, member, run)
            if run.error:
                frame.stop(member)

    def before(step: Step, member: int, run: Run) -> None:
        _before(run, step.node, native=True)

    def after(step: Step, member: int, run: Run) -> None:
        _after(run, step.node, True, partial(_native_outputs, step, frame, member, run))

    for index, step in enumerate(segment.steps):
        notify(partial(before, step))
        frame.run(index, index + 1)
        notify(partial(after, step))


def _native_outputs(step: Step, frame: Frame, member: int, run: Run) -> dict[str, Data]:
    if (place := step.result) is None:
        return {}
    number = partial(evaluate, value_of=run.symbols.__getitem__)
    shape, strides = ([number(dim) for dim in dims] for dims in (place.shape, place.strides))
    array = frame.read(member, place.base, number(place.offset), place.dtype, shape, strides)
    return {step.node.outputs[0].name: array}


def _event(run: Run, node: Node, native: bool) -> StepEvent:
    return StepEvent(*describe_step(node, native), node.sources, run.depth)


def _before(run: Run, node: Node, native: bool) -> None:
    for hook in run.control.hooks:
        if hook.before:
            hook.before(_event(run, node, native))


def _after(run: Run, node: Node, native: bool, outputs: Callable[[], Mapping[str, Data]]) -> None:
    for hook in run.control.hooks:
        if hook.after:
            event = _event(run, node, native)
            hook.after(replace(event, outputs=outputs()) if hook.wants_outputs else event)
