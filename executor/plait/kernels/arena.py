"""Shares a segment's working memory between buffers, and orders the steps that this affects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from plait.cache.mapping import ALIGNMENT
from plait.graph import dims
from plait.graph.dims import Dim
from plait.kernels.specs import Kernel, Map, buffer_of, offset_of, operands_read
from plait.kernels.views import Buffer, estimate


@dataclass(eq=False)
class Slot:
    """A stretch of the arena that holds one buffer after another."""

    sizes: set[Dim] = field(default_factory=set)
    typical_size: int = 0


def assign_slots(kernels: Sequence[Kernel]) -> dict[Buffer, Slot]:
    """A slot for each buffer of the arena, which is free again after its last reader."""
    last_use = {
        buffer_of(operand): index
        for index, kernel in enumerate(kernels)
        for operand in (*operands_read(kernel), kernel.output)
    }
    dying = defaultdict(list)
    for buffer, index in last_use.items():
        if buffer.value is None:
            dying[index].append(buffer)
    slots: dict[Buffer, Slot] = {}
    free: list[Slot] = []
    for index, kernel in enumerate(kernels):
        written = buffer_of(kernel.output)
        if written.value is None and written not in slots:
            if donor := next((b for b in dying[index] if _can_overwrite(kernel, b)), None):
                dying[index].remove(donor)
            slot = slots[written] = slots[donor] if donor else _take(free, written.nbytes)
            slot.sizes.add(written.nbytes)
            slot.typical_size = max(slot.typical_size, estimate(written.nbytes))
        free += [slots[buffer] for buffer in dying[index]]
    return slots


def _can_overwrite(kernel: Kernel, buffer: Buffer) -> bool:
    """Whether each element of `buffer` is read only to compute the one that replaces it."""
    output = kernel.output
    reads = [operand for operand in operands_read(kernel) if buffer_of(operand) is buffer]
    return (
        isinstance(kernel, Map)
        and buffer.nbytes == buffer_of(output).nbytes
        and bool(reads)
        and all(
            (read.dtype.itemsize, read.strides) == (output.dtype.itemsize, output.strides)
            and offset_of(read) == offset_of(output) == 0
            for read in reads
        )
    )


def _take(free: list[Slot], nbytes: Dim) -> Slot:
    """The free slot of the nearest size, and of those the latest used, which is still in cache."""
    if not free:
        return Slot()
    wanted = estimate(nbytes)
    best = min(reversed(free), key=lambda s: (nbytes not in s.sizes, abs(s.typical_size - wanted)))
    free.remove(best)
    return best


def lay_out(slots: Mapping[Buffer, Slot]) -> tuple[dict[Slot, Dim], Dim]:
    """Each slot's offset, and the size of the arena: the segment's peak."""
    offsets: dict[Slot, Dim] = {}
    end: Dim = 0
    for slot in dict.fromkeys(slots.values()):
        offsets[slot] = end
        end += dims.ceildiv(dims.maximum(*slot.sizes), ALIGNMENT) * ALIGNMENT
    return offsets, end


def find_hazards(kernels: Sequence[Kernel], slots: Mapping[Buffer, Slot]) -> list[set[int]]:
    """The earlier steps that each must wait for.

    A read waits for the last write to its memory, and a write for that and the reads since.
    """
    writer: dict[Slot | Buffer, int] = {}
    readers: defaultdict[Slot | Buffer, set[int]] = defaultdict(set)
    hazards = []
    for index, kernel in enumerate(kernels):
        buffers = map(buffer_of, (kernel.output, *operands_read(kernel)))
        written, *read = (slots.get(buffer, buffer) for buffer in buffers)
        waits = {writer[memory] for memory in (written, *read) if memory in writer}
        hazards.append(waits | readers.pop(written, set()))
        writer[written] = index
        for memory in read:
            readers[memory].add(index)
    return hazards
