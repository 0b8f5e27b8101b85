"""Where a group lies in a slot's memory, and the records that tell the kernels so.

records | feeds | statuses | results | values that stay on the device | arenas
└──────── one upload ──────┘
                └─ one download ───┘
"""

from collections.abc import Sequence

import numpy as np

from plait.backends.backend import Call, Resident
from plait.backends.cuda.steps import CudaLaunch, Steps
from plait.graph.types import INT64, Array

STATUS_WORDS = 3
_ALIGNMENT = 256


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT


class Layout:
    """Offsets count bytes. `arrays` has those of each member's arrays, in the order of its call.

    A group has a power of two of records, so that groups of similar sizes share a graph.
    """

    def __init__(self, steps: Steps, calls: Sequence[Call]) -> None:
        count = 1 << (len(calls) - 1).bit_length()
        self._records = np.zeros((count, len(steps.table)), INT64)
        self.nbytes = aligned(self._records.nbytes)
        self.arrays = [[0] * len(call.arrays) for call in calls]
        numbers = range(len(calls[0].arrays))
        on_host = [n for n in numbers if not isinstance(calls[0].arrays[n], Resident)]
        self.results = [n for n in on_host if n < steps.outputs]
        self.feeds = on_host[len(self.results) :]
        self._place(calls, self.feeds)
        self.statuses = self._take(len(calls) * STATUS_WORDS * INT64.itemsize)
        self.upload_end = self.nbytes
        self._place(calls, self.results)
        self.download_end = self.nbytes
        self.residents = [n for n in numbers if n not in on_host]
        self._place(calls, self.residents)
        self.arenas = [self._take(call.launch.arena_bytes) for call in calls]
        self._in_slot = np.zeros(self._records.shape, bool)
        self.rows = self._fill(steps, calls)
        """For each float `Dense`, the rows of the whole group."""

    def _take(self, nbytes: int) -> int:
        offset = self.nbytes
        self.nbytes += aligned(nbytes)
        return offset

    def _place(self, calls: Sequence[Call], numbers: Sequence[int]) -> None:
        for call, offsets in zip(calls, self.arrays, strict=True):
            for number in numbers:
                offsets[number] = self._take(call.arrays[number].nbytes)

    def _fill(self, steps: Steps, calls: Sequence[Call]) -> Array:
        """Completes each address, and puts each step's note in the place of its cost."""
        launches = [call.launch for call in calls if isinstance(call.launch, CudaLaunch)]
        records, in_slot = self._records[: len(calls)], self._in_slot[: len(calls)]
        records[:] = [launch.table for launch in launches]
        pairs = zip(self.arenas, self.arrays, strict=True)
        bases = np.array([(0, arena, *arrays) for arena, arrays in pairs])
        records[:, steps.offsets] += bases[:, steps.bases]
        in_slot[:, steps.offsets] = True
        records[:, steps.starts] = records[:, steps.starts] != 0
        statuses = self.statuses + np.arange(len(calls)) * STATUS_WORDS * INT64.itemsize
        in_slot[:, steps.gathers] = records[:, steps.gathers]
        records[:, steps.gathers] *= statuses[:, None]
        rows = np.array([launch.rows for launch in launches])
        records[:, steps.products] *= rows.cumsum(0) - rows + 1
        return rows.sum(0)

    @property
    def shape(self) -> tuple[int, int]:
        """How many records there are, and the words in each."""
        return len(self._records), self._records.shape[1]

    def first_record(self) -> list[int]:
        """With addresses that count from the slot's memory."""
        return list(self._records[0].tolist())

    def write_records(self, staging: Array, memory: int) -> None:
        target = np.ndarray(self._records.shape, INT64, staging)
        np.multiply(self._in_slot, memory, out=target)
        target += self._records
