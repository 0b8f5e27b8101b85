"""Sequences and optionals. A sequence is a list, never changed; an empty optional is None."""

from itertools import accumulate, compress
from types import ModuleType

from plait.graph.types import BOOL, FLOAT32, INT64, Array, Data, DType, TensorType
from plait.ops.evaluate import Block
from plait.ops.registry import op
from plait.ops.shapes import same_type


def _position(position: Array, length: int, last: int) -> int:
    index = int(position.item())
    if not -length <= index <= last:
        raise IndexError(f"position {index} is out of range for a sequence of {length}")
    return index + length if index < 0 else index


@op("SequenceEmpty", None)
def sequence_empty(xp: ModuleType, *, dtype: DType = FLOAT32) -> list[Array]:
    return []


@op("SequenceConstruct", None)
def sequence_construct(xp: ModuleType, *items: Array) -> list[Array]:
    return list(items)


@op("SequenceLength", lambda shapes, items: TensorType(INT64, ()))
def sequence_length(xp: ModuleType, items: list[Array]) -> Array:
    return xp.array(len(items), INT64)


@op("SequenceAt", None)
def sequence_at(xp: ModuleType, items: list[Array], position: Array) -> Array:
    return items[_position(position, len(items), len(items) - 1)]


@op("SequenceInsert", None)
def sequence_insert(
    xp: ModuleType, items: list[Array], item: Array, position: Array | None = None
) -> list[Array]:
    index = len(items) if position is None else _position(position, len(items), len(items))
    return [*items[:index], item, *items[index:]]


@op("SequenceStore", None)
def sequence_store(xp: ModuleType, items: list[Array], item: Array, position: Array) -> list[Array]:
    """Replaces an item, or adds one just past the end."""
    index = _position(position, len(items), len(items))
    return [*items[:index], item, *items[index + 1 :]]


@op("SequenceErase", None)
def sequence_erase(
    xp: ModuleType, items: list[Array], position: Array | None = None
) -> list[Array]:
    index = _position(xp.array(-1) if position is None else position, len(items), len(items) - 1)
    return [*items[:index], *items[index + 1 :]]


@op("SplitToSequence", None)
def split_to_sequence(
    xp: ModuleType, x: Array, split: Array | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Array]:
    extent = x.shape[axis]
    if split is not None and split.ndim:
        parts = split.tolist()
    elif (part := 1 if split is None else split.item()) > 0:
        parts = [min(part, extent - start) for start in range(0, extent, part)]
    else:
        raise ValueError(f"cannot split into parts of {part}")
    if sum(parts) != extent or min(parts, default=0) < 0:
        raise ValueError(f"cannot split an extent of {extent} into {parts}")
    items = xp.split(x, list(accumulate(parts)), axis)[:-1]
    return [item.squeeze(axis) if split is None and not keepdims else item for item in items]


@op("ConcatFromSequence", None)
def concat_from_sequence(
    xp: ModuleType, items: list[Array], *, axis: int, new_axis: int = 0
) -> Array:
    return xp.stack(items, axis) if new_axis else xp.concatenate(items, axis)


@op("SequenceMap", None)
def sequence_map(
    xp: ModuleType, *inputs: Data, body: Block, mapped: int, output_count: int
) -> tuple[list[Array], ...]:
    """`body` sees each item of the sequences among the first `mapped` inputs and the rest whole."""
    is_mapped = [position < mapped and isinstance(x, list) for position, x in enumerate(inputs)]
    lengths = sorted({len(x) for x in compress(inputs, is_mapped)})
    if len(lengths) != 1:
        raise ValueError(f"the sequences must have one length, but have {lengths}")
    steps = [
        body([x[index] if itemwise else x for x, itemwise in zip(inputs, is_mapped, strict=True)])
        for index in range(lengths[0])
    ]
    return tuple([step[output] for step in steps] for output in range(output_count))


@op("Optional", None)
def optional(xp: ModuleType, x: Data = None) -> Data:
    return x


@op("OptionalHasElement", lambda shapes, x: TensorType(BOOL, ()))
def optional_has_element(xp: ModuleType, x: Data) -> Array:
    return xp.array(x is not None)


@op("OptionalGetElement", same_type)
def optional_get_element(xp: ModuleType, x: Data) -> Data:
    if x is None:
        raise ValueError("the optional is empty")
    return x
