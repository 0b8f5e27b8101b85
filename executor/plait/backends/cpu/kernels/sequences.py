"""Kernels that walk along sequences: recurrent layers and CRF decoding."""

import numpy as np

from plait.backends.cpu.calls import KernelCode, Request, Tensor, ceildiv
from plait.backends.cpu.kernels.products import multiply_rows
from plait.backends.cpu.values import Int, Lanes, Num
from plait.graph.types import FLOAT32, INT64
from plait.kernels import formulas
from plait.kernels.specs import ACTIVATIONS, PANEL, Recurrence, Viterbi, product_widths

_MOST_SEQUENCES = 4
"""This many share each read of the recurrent weights."""
_LONGEST_VECTOR = 128


def _span(
    k: KernelCode, request: Request, spec: Recurrence | Viterbi, sequence: Int
) -> tuple[Int, Int]:
    """A sequence's first step and its length. One that is out of bounds fails, and is empty."""
    steps = request[spec.steps]
    if spec.bounds is None:
        return 0, steps
    bounds = request.tensor(spec.bounds)
    stop = bounds.at(sequence + int(spec.ragged)).pointer[0].cast(INT64)
    first = bounds.at(sequence).pointer[0].cast(INT64) if spec.ragged else k.number(0)
    valid = (first >= 0) & (first <= stop) & (stop <= steps)
    if spec.ragged:
        is_last = k.number(sequence) + 1 == request[spec.rows[-1]]
        valid &= ((first == 0) | (k.number(sequence) != 0)) & ((stop == steps) | ~is_last)
    with k.when(~valid):
        request.report_bad_index(stop, steps)
    return k.where(valid, first, 0), k.where(valid, stop - first, 0)


class _Cells:
    """One direction of one request. A row of its state is h, c, reset * h, then the sums."""

    def __init__(self, k: KernelCode, request: Request, spec: Recurrence, way: Int) -> None:
        self.k, self.request, self.spec, self.way = k, request, spec, way
        self.size, self.widths = spec.length, product_widths(spec.cell, spec.length, spec.variant)
        self.output, self.projected, self.state = (
            request.tensor(operand).at(way) for operand in (spec.output, spec.projected, spec.state)
        )
        self.extras = request.tensor(spec.extras).at(way) if spec.extras else None
        weights = request.pointer(spec.weights, FLOAT32) + way * sum(self.widths) * self.size
        self.panels = Tensor(k, weights, [self.size * PANEL, PANEL, 1])

    def run(self, first: Int, count: Int) -> None:
        k, spec = self.k, self.spec
        longest = k.variable(0)
        with k.loop(first, first + count) as sequence:
            longest.set(k.max(longest.get(), self.begin(sequence)))
        with self.request.loop_while_wanted(0, longest.get()) as step:
            for product in range(len(self.widths)):
                self.multiply(first, count, product)
                with k.loop(first, first + count) as sequence:
                    start, length = _span(k, self.request, spec, sequence)
                    backwards = (k.number(self.way) == 1) | spec.reverse
                    with k.when(step < length):
                        time = start + k.where(backwards, length - 1 - step, step)
                        self.advance(sequence, time, product)

    def begin(self, sequence: Num) -> Int:
        """Set a sequence's state, clear the steps that it lacks, and give its length."""
        k, spec, zero = self.k, self.spec, self.k.number(0, FLOAT32)
        _, length = _span(k, self.request, spec, sequence)
        for part, initial in enumerate(spec.initial):
            for start, lanes in k.vectors(self.size):
                value = zero
                if initial:
                    value = self.request.tensor(initial).at(self.way, sequence).load(start, lanes)
                    value = k.where(k.number(length) == 0, 0, value) if spec.bounds else value
                self.state.at(sequence).store(part * self.size + start, lanes, value)
        if spec.bounds and not spec.ragged:
            with k.loop(length, self.request[spec.steps]) as time:
                for start, lanes in k.vectors(self.size):
                    self.output.at(sequence, time).store(start, lanes, zero)
        return length

    def multiply(self, first: Int, count: Int, product: int) -> None:
        k, column = self.k, sum(self.widths[:product])
        for height in k.cases(count, range(1, _MOST_SEQUENCES + 1)):
            rows = [self.state.at(first + row) for row in range(height)]
            with k.apart(rows, self.panels) as (rows, panels):
                sources = [Tensor(k, row.pointer + 2 * product * self.size, [1]) for row in rows]
                with k.loop(column // PANEL, (column + self.widths[product]) // PANEL) as panel:
                    sums = multiply_rows(k, sources, panels.at(panel), self.size, PANEL)
                    for row, start, lanes, total in sums:
                        rows[row].store(3 * self.size + panel * PANEL + start, lanes, total)

    def activate(self, function: int, x: Num, clipped: bool = True) -> Num:
        if self.spec.clip and clipped:
            x = formulas.FORMULAS["Clip"](self.k, x, -self.spec.clip, self.spec.clip)
        name, parameters = self.spec.activations[function]
        result: Num = formulas.FORMULAS[ACTIVATIONS[name]](self.k, x, *parameters)
        return result

    def advance(self, sequence: Num, time: Num, product: int) -> None:
        state, projected = self.state.at(sequence), self.projected.at(sequence, time)
        for start, lanes in self.k.vectors(self.size):
            place = _Place(state, projected, self.extras, self.size, start, lanes)
            if product + 1 < len(self.widths):
                place.keep(2, self.activate(0, place.gate(1)) * place.kept(0))
                continue
            cell = {"RNN": self.rnn, "GRU": self.gru, "LSTM": self.lstm}[self.spec.cell]
            place.keep(0, hidden := cell(place))
            self.output.at(sequence, time).store(start, lanes, hidden)

    def rnn(self, place: "_Place") -> Num:
        return self.activate(0, place.gate(0))

    def gru(self, place: "_Place") -> Num:
        update = self.activate(0, place.gate(0))
        if self.spec.variant:
            reset = self.activate(0, place.gate(1))
            recalled = reset * (place.recalled(2 * self.size) + place.extra(0))
        else:
            recalled = place.recalled(self.widths[0])
        return (1 - update) * self.activate(1, place.given(2) + recalled) + update * place.kept(0)

    def lstm(self, place: "_Place") -> Num:
        def gate(index: int, memory: Num) -> Num:
            total = place.gate(index)
            return self.activate(0, total + place.extra(index) * memory if self.extras else total)

        before = place.kept(1)
        admit = gate(0, before)
        retain = 1 - admit if self.spec.variant else gate(2, before)
        place.keep(1, memory := retain * before + admit * self.activate(1, place.gate(3)))
        return gate(1, memory) * self.activate(2, memory, clipped=False)


class _Place:
    """One vector of hidden units, in each of the rows of `size` that a cell works with."""

    def __init__(
        self,
        state: Tensor,
        projected: Tensor,
        extras: Tensor | None,
        size: int,
        start: Int,
        lanes: Lanes,
    ) -> None:
        self._state, self._projected, self._extras = state, projected, extras
        self._size, self._start, self._lanes = size, start, lanes

    def _load(self, tensor: Tensor | None, offset: int) -> Num:
        assert tensor is not None
        return tensor.load(self._start + offset, self._lanes)

    def kept(self, part: int) -> Num:
        return self._load(self._state, part * self._size)

    def keep(self, part: int, value: Num) -> None:
        self._state.store(self._start + part * self._size, self._lanes, value)

    def given(self, gate: int) -> Num:
        return self._load(self._projected, gate * self._size)

    def recalled(self, column: int) -> Num:
        return self._load(self._state, 3 * self._size + column)

    def gate(self, gate: int) -> Num:
        return self.given(gate) + self.recalled(gate * self._size)

    def extra(self, part: int) -> Num:
        return self._load(self._extras, part * self._size)


def recurrence(k: KernelCode, spec: Recurrence) -> None:
    with k.each_request() as request:
        ways, batch = request.all(spec.rows)
        with k.each_shared([ways, ceildiv(batch, _MOST_SEQUENCES)]) as (way, tile):
            first = tile * _MOST_SEQUENCES
            _Cells(k, request, spec, way).run(first, k.piece(batch, first, _MOST_SEQUENCES))


class _Best:
    """The greatest score so far and its tag: the first of equals, or the first NaN."""

    def __init__(self, k: KernelCode, score: Num) -> None:
        self._k, self.score = k, k.variable(score)
        self.tag = k.variable(k.number(0, np.dtype(np.int32)).splat(score.lanes))

    def offer(self, score: Num, tag: Num) -> None:
        best = self.score.get()
        better = ~(score <= best) & (best == best)
        self.score.set(self._k.where(better, score, best))
        self.tag.set(self._k.where(better, tag.cast(np.dtype(np.int32)), self.tag.get()))


def viterbi(k: KernelCode, spec: Viterbi) -> None:
    tags = spec.length
    at_once = tags if tags <= _LONGEST_VECTOR else 0
    with k.each_request() as request, k.each_shared(request.all(spec.rows)) as (sequence,):
        path, emissions, scores, history = (
            request.tensor(operand).at(sequence)
            for operand in (spec.output, spec.emissions, spec.scores, spec.history)
        )
        transitions = request.tensor(spec.transitions)
        opening, closing = (end and request.tensor(end) for end in spec.ends)
        first, length = _span(k, request, spec, sequence)
        if not spec.ragged:
            with k.loop(length, request[spec.steps]) as time:
                path.at(time).pointer[0] = 0
        with k.when(k.number(length) > 0):
            for start, lanes in k.vectors(tags):
                score = emissions.at(first).load(start, lanes)
                scores.at(0).store(
                    start, lanes, score + opening.load(start, lanes) if opening else score
                )
            with k.loop(1, length) as step:
                before, after = scores.at(1 - step % 2), scores.at(step % 2)
                for start, lanes in k.vectors(tags, at_once):
                    best = _Best(k, k.number(-np.inf, FLOAT32).splat(lanes.width))
                    with k.loop(0, tags) as tag:
                        best.offer(
                            transitions.at(tag).load(start, lanes) + before.pointer[tag], tag
                        )
                    gain = emissions.at(first + step).load(start, lanes)
                    after.store(start, lanes, best.score.get() + gain)
                    history.at(first + step).store(start, lanes, best.tag.get())
            last, final = _Best(k, k.number(-np.inf, FLOAT32)), scores.at((length - 1) % 2)
            with k.loop(0, tags) as tag:
                score = final.pointer[tag]
                last.offer(score + closing.at(tag).pointer[0] if closing else score, tag)
            with k.loop(0, length) as back:
                time, tag = first + length - 1 - back, last.tag.get().cast(INT64)
                path.at(time).pointer[0] = tag
                with k.when(time > first):
                    last.tag.set(history.at(time).pointer[tag])
