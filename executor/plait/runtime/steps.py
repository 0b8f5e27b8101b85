"""Runs one task: a native segment for a group of requests, or a host step for one."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from numpy import empty

from plait.backends.backend import Call, DeviceFrame, DeviceLaunch, Frame, Resident
from plait.errors import InputError, MemoryLimitError
from plait.graph.dims import evaluate
from plait.graph.ir import Node
from plait.graph.types import Data
from plait.kernels.segment import Segment, Step
from plait.ops.evaluate import Block, compute_node
from plait.runtime.build import HostStep
from plait.runtime.control import StepEvent, describe_step
from plait.runtime.memory_limit import metered, require_room
from plait.runtime.residency import resident_values
from plait.runtime.run import Run
from plait.runtime.secrets import without_numbers

_Advance = Callable[[int, int], int | None]
"""Runs a range of a frame's steps. On a GPU, it gives the nanoseconds that they took."""


def run_host_step(step: HostStep, run: Run, blocks: Mapping[str, Block]) -> None:
    node = step.node
    run.control.check()
    _before(run, node, native=False)
    try:
        inputs = [run.read(value) for value in node.inputs]
        require_room(node, inputs, run.symbols)
        results = compute_node(node, inputs, metered(node, blocks))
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
    try:
        frame = members[0].plan.segments[number].code.frame(calls, threads)
    except MemoryLimitError:
        if len(members) == 1:
            raise
        # Together they do not fit the device. Only one that does not fit it alone should fail.
        for run in members:
            run.attempt(run_segment, segment, number, [run], threads)
        return
    if isinstance(calls[0].launch, DeviceLaunch):
        advance = _on_device(cast(DeviceFrame, frame), members)
    else:
        advance = frame.run
    stoppers = [partial(frame.stop, member) for member in range(len(members))]
    try:
        for run, stop in zip(members, stoppers, strict=True):
            run.control.stoppers.add(stop)
            if run.control.cancelled:
                stop()
        if any(run.control.hooks for run in members):
            _run_watched(segment, frame, advance, members)
        else:
            advance(0, len(segment.steps))
    finally:
        frame.release()
        for run, stop in zip(members, stoppers, strict=True):
            run.control.stoppers.discard(stop)
    for member, (run, call) in enumerate(zip(members, calls, strict=True)):
        if frame.was_stopped(member):
            run.attempt(_explain_stop, segment, frame, member, run)
        else:
            run.write(segment.outputs, call.arrays[: len(segment.outputs)])


def _on_device(frame: DeviceFrame, members: Sequence[Run]) -> _Advance:
    for stream in dict.fromkeys(run.control.stream for run in members):
        if stream is not None:
            frame.use_stream(stream)

    def advance(first: int, stop: int) -> int:
        frame.run(first, stop)
        for run in members:
            run.control.times.device_ns += frame.device_ns
        return frame.device_ns

    return advance


def _call(segment: Segment, number: int, run: Run) -> Call:
    _, launch, input_shapes, output_shapes = run.plan.segments[number]
    staying = resident_values(run.executable) if isinstance(launch, DeviceLaunch) else ()
    try:
        arrays: list[Data] = [
            (Resident if value in staying else empty)(shape, value.dtype)
            for value, shape in zip(segment.outputs, output_shapes, strict=True)
        ]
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


def _run_watched(segment: Segment, frame: Frame, advance: _Advance, members: Sequence[Run]) -> None:
    """Step by step, with the hooks in between."""

    def notify(report: Callable[[int, Run], None]) -> None:
        for member, run in enumerate(members):
            if not frame.was_stopped(member):
                run.attempt(report, member, run)
            if run.error:
                frame.stop(member)

    def before(step: Step, member: int, run: Run) -> None:
        _before(run, step.node, native=True)

    def after(step: Step, device_ns: int | None, member: int, run: Run) -> None:
        _after(run, step.node, True, partial(_native_outputs, step, frame, member, run), device_ns)

    for index, step in enumerate(segment.steps):
        notify(partial(before, step))
        notify(partial(after, step, advance(index, index + 1)))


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


def _after(
    run: Run,
    node: Node,
    native: bool,
    outputs: Callable[[], Mapping[str, Data]],
    device_ns: int | None = None,
) -> None:
    for hook in run.control.hooks:
        if hook.after:
            event = replace(_event(run, node, native), device_ns=device_ns)
            hook.after(replace(event, outputs=outputs()) if hook.wants_outputs else event)
