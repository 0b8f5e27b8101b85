"""Kernels with a thread for each result: formulas, gathers, pooling and depthwise convolution."""

import math
from contextlib import ExitStack

from plait.backends.cuda.code import Code
from plait.graph.types import BOOL, FLOAT32
from plait.kernels import formulas, specs


def map_(k: Code, spec: specs.Map) -> None:
    with k.each_element([*spec.rows, spec.length]) as (_, index):
        inputs = [k.load(operand, *index) for operand in spec.inputs]
        k.assign(k.at(spec.output, *index), formulas.render(k, spec.formula, inputs))


def gather(k: Code, spec: specs.Gather) -> None:
    """Its note is where the member's first bad index goes: step + 1, index, extent."""
    extent = k.extent(spec.axis_extent)
    with k.each_element([*spec.rows, spec.length]) as (_, (*row, column)):
        given = k.value(k.at(spec.indices, *row, 0))
        index = k.value(f"{given} < 0 ? {given} + {extent} : {given}")
        output = k.at(spec.output, *row, column)
        with k.block(f"if ({index} >= 0 && {index} < {extent})"):
            leap = f"{index} * {k.extent(spec.axis_stride)}"
            k.assign(output, k.at(spec.data, *row, column, beyond=leap))
        with k.block("else"):
            # The rest of the segment still runs, so leave nothing stale behind.
            k.assign(output, "0")
            k.line(f"unsigned long long* status = (unsigned long long*){k.note};")
            with k.block("if (atomicCAS(status, 0ull, (unsigned long long)start + 1) == 0)"):
                k.assign("status[1]", given)
                k.assign("status[2]", extent)


def count(k: Code, spec: specs.Count) -> None:
    with k.each_element([spec.length]) as (_, (place,)):
        number, extent = (
            k.value(f"{k.extent(spec.first)} + {place}"),
            k.value(k.extent(spec.extent)),
        )
        if spec.mode == "edge":
            number = formulas.at_least(k, formulas.at_most(k, number, extent - 1), 0)
        elif spec.mode is not None:
            period = formulas.at_least(k, extent if spec.mode == "wrap" else 2 * extent - 2, 1)
            phase = k.value(f"({number} % {period} + {period}) % {period}")
            number = k.where(phase < extent, phase, period - phase)
        k.assign(k.at(spec.output, place), number)


def window(k: Code, spec: specs.Window) -> None:
    outer, counts = len(spec.rows), [slide.count for slide in spec.slides]
    with k.each_element([*spec.rows, *counts, spec.length]) as (_, index):
        total = k.variable(-math.inf if spec.kind == "max" else 0)
        seen = k.variable(0) if spec.kind == "mean" else None
        with ExitStack() as loops:
            position, number = [], "0"
            for slide, place in zip(spec.slides, index[outer:-1], strict=True):
                tap = loops.enter_context(k.loop(0, slide.taps))
                reach = f"{place} * {slide.stride} + {tap} * {slide.dilation}"
                position.append(at := k.value(f"{reach} - {k.extent(slide.before)}"))
                inside = k.value(f"{at} >= 0 && {at} < {k.extent(slide.extent)}", BOOL)
                k.line(f"if (!{inside}) continue;")
                number = f"({number} * {slide.taps} + {tap})"
            x = k.load(spec.input, *index[:outer], *position, index[-1])
            if spec.weights:
                where = f"{number} * {k.extent(spec.length)} + {index[-1]}"
                weight = k.value(f"{k.pointer(spec.weights, FLOAT32)}[{where}]", FLOAT32)
                k.assign(total, k.fma(x, weight, total))
            else:
                k.assign(total, formulas.maximum(k, total, x) if spec.kind == "max" else total + x)
            if seen is not None:
                k.assign(seen, seen + 1)
        inputs = [total if seen is None else total / seen]
        inputs += [k.load(operand, *index) for operand in spec.operands]
        k.assign(k.at(spec.output, *index), formulas.render(k, spec.formula, inputs))
