"""Ops on ragged tensors. Most are gathers, with indices worked out from the offsets."""

from dataclasses import dataclass
from functools import cached_property

from plait.formats.emitter import constant, count_to, extent, refuse
from plait.formats.paddle.call import Call, DTypeName, Integers, known
from plait.formats.paddle.translation import Ints, translation
from plait.graph.ir import Value
from plait.graph.types import INT64


@dataclass
class Sequences:
    """`rows` rows, cut at `offsets`. Each property emits its nodes when it is first used."""

    call: Call
    offsets: Value
    rows: Value

    @staticmethod
    def of(call: Call, x: Value) -> "Sequences":
        if not call.lod(x):
            raise ValueError(f"its input '{x.name}' has no LoD; declare the feed's lod_level")
        return Sequences(call, call.lod(x)[0], extent(call, x, 0))

    @staticmethod
    def of_lengths(call: Call, lengths: Value) -> "Sequences":
        ends = call.emit("CumSum", call.integers(lengths), constant(0))
        offsets = call.integers([0, ends])
        return Sequences(call, offsets, call.emit("Gather", offsets, constant(-1)))

    @cached_property
    def starts(self) -> Value:
        return self.call.slice(self.offsets, 0, 0, -1)

    @cached_property
    def lengths(self) -> Value:
        return self.call.emit("Sub", self.call.slice(self.offsets, 0, 1), self.starts)

    @cached_property
    def longest(self) -> Value:
        return self.call.emit("ReduceMax", self.call.integers([0, self.lengths]), keepdims=0)

    @cached_property
    def owners(self) -> Value:
        """For each row, the number of its sequence."""
        return self.call.emit("RowOwners", self.offsets, self.rows)

    @cached_property
    def positions(self) -> Value:
        """For each row, its place in its sequence."""
        return self.call.emit("Sub", count_to(self.call, self.rows), self.spread(self.starts))

    def spread(self, each: Value) -> Value:
        """Each sequence's item, for each of its rows."""
        return self.call.emit("Gather", each, self.owners)

    def reduced(self, x: Value, mode: str, empty: float = 0) -> Value:
        return self.call.emit("ReduceSequences", x, self.offsets, mode=mode, empty=empty)

    def padded(self, x: Value, width: Value | None = None, filler: Value | None = None) -> Value:
        """As [sequences, steps, ...]."""
        call, steps = self.call, count_to(self.call, width or self.longest)
        is_inside = call.emit("Less", steps, call.unsqueeze(self.lengths, 1))
        indices = call.emit("Add", steps, call.unsqueeze(self.starts, 1))
        return _rows_or_filler(call, x, indices, is_inside, filler)

    def unpadded(self, x: Value) -> Value:
        """From [sequences, steps, ...]."""
        places = (self.call.unsqueeze(index, 1) for index in (self.owners, self.positions))
        return self.call.emit("GatherND", x, self.call.emit("Concat", *places, axis=1))


def _rows_or_filler(
    call: Call, x: Value, indices: Value, is_inside: Value, filler: Value | None = None
) -> Value:
    row = call.integers([1, call.emit("Shape", x, start=1)])
    rows = call.emit("Concat", x, call.emit("Expand", filler or call.like(0, x), row), axis=0)
    return call.emit("Gather", rows, call.emit("Where", is_inside, indices, constant(-1)))


@translation(legacy="lod_reset(X, Y)")
def lod_reset(
    call: Call, x: Value, y: Value | None = None, target_lod: Ints = (), append: bool = False
) -> Value:
    refuse(append=append)
    offsets, *outer = (y and call.lod(y)) or (call.integers(y or target_lod),)
    checked = call.emit("Offsets", x, offsets, name=y.name if y else "target_lod")
    return call.with_lod(call.emit("Identity", x), (checked, *outer))


@translation(legacy="sequence_pool(X)")
def sequence_pool(call: Call, x: Value, pooltype: str = "AVERAGE", pad_value: float = 0) -> Value:
    mode = pooltype.lower()
    refuse(pooltype=mode not in ("sum", "average", "sqrt", "max", "first", "last"))
    return call.with_lod(Sequences.of(call, x).reduced(x, mode, pad_value), call.lod(x)[1:])


@translation(legacy="sequence_softmax(X)", rowwise=True)
def sequence_softmax(call: Call, x: Value) -> Value:
    cut = Sequences.of(call, x)
    powers = call.emit("Exp", call.emit("Sub", x, cut.spread(cut.reduced(x, "max"))))
    return call.emit("Div", powers, cut.spread(cut.reduced(powers, "sum")))


@translation(legacy="sequence_reverse(X) -> Y", rowwise=True)
def sequence_reverse(call: Call, x: Value) -> Value:
    cut = Sequences.of(call, x)
    lasts = call.apply("Sub", call.slice(cut.offsets, 0, 1), 1)
    return call.emit("Gather", x, call.emit("Sub", cut.spread(lasts), cut.positions))


@translation(legacy="sequence_expand_as(X, Y)")
def sequence_expand_as(call: Call, x: Value, y: Value) -> Value:
    cut = Sequences.of(call, y)
    return call.with_lod(cut.spread(_one_each(call, x, cut)), call.lod(y))


def _one_each(call: Call, x: Value, cut: Sequences) -> Value:
    """`x`, which fails unless it has a row for each sequence."""
    return call.reshape(x, extent(call, cut.starts, 0), call.emit("Shape", x, start=1))


@translation(legacy="sequence_expand(X, Y)")
def sequence_expand(call: Call, x: Value, y: Value, ref_level: int = -1) -> Value:
    """Repeats each row of `x`, or each of its sequences, as often as `y` has items for it."""
    Sequences.of(call, y)
    offsets = call.lod(y)[::-1][ref_level]
    repeats = Sequences(call, offsets, call.emit("Gather", offsets, constant(-1)))
    if not call.lod(x):
        return repeats.spread(_one_each(call, x, repeats))
    old = Sequences.of(call, x)
    new = Sequences.of_lengths(call, repeats.spread(_one_each(call, old.lengths, repeats)))
    indices = call.emit("Add", new.spread(repeats.spread(old.starts)), new.positions)
    return call.with_lod(call.emit("Gather", x, indices), (new.offsets,))


@translation(legacy="sequence_pad(X, PadValue) -> Out, Length")
def sequence_pad(
    call: Call, x: Value, filler: Value, padded_length: int = -1
) -> tuple[Value, Value]:
    cut = Sequences.of(call, x)
    if padded_length == -1:
        return cut.padded(x, None, filler), cut.lengths
    # A sequence that is too long fails the reshape, where a plain slice would lose its end.
    y = cut.padded(x, call.apply("Max", cut.longest, padded_length), filler)
    shape = extent(call, y, 0), padded_length, call.emit("Shape", x, start=1)
    return call.reshape(y, *shape), cut.lengths


@translation(legacy="sequence_unpad(X, Length)")
def sequence_unpad(call: Call, x: Value, lengths: Value) -> Value:
    cut = Sequences.of_lengths(call, lengths)
    y = cut.unpadded(x)
    return call.with_lod(call.unsqueeze(y, 1) if call.rank(x) == 2 else y, (cut.offsets,))


@translation(legacy="sequence_mask(X, max_len=MaxLenTensor|maxlen) -> Y")
@translation(pir="sequence_mask(lengths, max_len)")
def sequence_mask(
    call: Call, lengths: Value, out_dtype: DTypeName, max_len: Integers = -1
) -> Value:
    lengths, width = call.cast(lengths, INT64), call.reshape(call.integers(max_len))
    if (known(max_len) or [0])[0] < 0:
        width = call.emit("ReduceMax", lengths, keepdims=0)
    return call.cast(
        call.emit("Less", count_to(call, width), call.unsqueeze(lengths, -1)), out_dtype
    )


@translation(
    legacy="sequence_conv(X, Filter, taps=contextLength, first=contextStart, step=contextStride)",
    rowwise=True,
)
def sequence_conv(
    call: Call, x: Value, weights: Value, taps: int, first: int = 0, step: int = 1
) -> Value:
    refuse(contextStride=step != 1)
    cut, window = Sequences.of(call, x), constant(range(first, first + taps))
    places = call.emit("Add", call.unsqueeze(cut.positions, 1), window)
    is_before_end = call.emit("Less", places, call.unsqueeze(cut.spread(cut.lengths), 1))
    is_inside = call.emit("And", call.apply("GreaterOrEqual", places, 0), is_before_end)
    indices = call.emit("Add", call.unsqueeze(count_to(call, cut.rows), 1), window)
    contexts = call.emit("Flatten", _rows_or_filler(call, x, indices, is_inside))
    return call.emit("MatMul", contexts, weights)
