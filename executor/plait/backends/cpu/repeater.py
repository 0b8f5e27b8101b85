"""Generates the loop that calls the driver once for each trip of a Loop or Scan."""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache, partial

import numpy as np

from plait.backends.cpu import jit
from plait.backends.cpu.code import Code
from plait.backends.cpu.records import Job, Member
from plait.backends.cpu.target import Target
from plait.backends.cpu.team import Team
from plait.backends.cpu.values import Num, Pointer
from plait.backends.repeating import Move
from plait.cache.mapping import address_of
from plait.graph.types import BOOL, Array
from plait.kernels.cache import LoadedCode


class _Loop(IntEnum):
    """The words of one call. Its moves follow them."""

    DRIVER = 0
    TEAM = 1
    JOB = 2
    GOING = 3
    TRIPS = 4
    """How many to make and, afterwards, how many were made."""
    MOVES_BEFORE = 5
    MOVES = 6


_MOVE_WORDS = 5
"""The target's address and its bytes for each trip, the same for the source, then the size."""


def generate_repeater(target: Target) -> str:
    k = Code(target, 1)
    loop = Pointer.at(k.parameters[0])
    job, trip = Pointer.at(loop[_Loop.JOB]), k.variable(0)
    stop = Pointer.at(Pointer.at(job[Job.MEMBERS])[0]) + Member.STOP

    def copy(first: Num | int, last: Num) -> None:
        with k.loop(first, last) as index:
            move = loop + len(_Loop) + index * _MOVE_WORDS
            k.call("memmove", *(move[n] + move[n + 1] * trip.get() for n in (0, 2)), move[4])

    def goes_on() -> Num:
        going = Pointer.at(loop[_Loop.GOING], BOOL)[0]
        return (trip.get() < loop[_Loop.TRIPS]) & going & (stop.read_shared() == 0)

    with k.while_(goes_on):
        copy(0, loop[_Loop.MOVES_BEFORE])
        job[Job.ABANDONED] = 0
        k.call(loop[_Loop.DRIVER], loop[_Loop.TEAM], job.address)
        copy(loop[_Loop.MOVES_BEFORE], loop[_Loop.MOVES])
        trip.set(trip.get() + 1)
    loop[_Loop.TRIPS] = trip.get()
    return k.finish()


@cache
def _code() -> tuple[Callable[[int], None], LoadedCode]:
    host = Target.host()
    code = jit.native_code("repeater", host, partial(generate_repeater, host))
    return ctypes.CFUNCTYPE(None, ctypes.c_int64)(code.address), code


def _words(move: Move) -> list[int]:
    item = min(move, key=np.ndim)
    ends = ((address_of(end), item.nbytes * (end.ndim > item.ndim)) for end in reversed(move))
    return [*(word for end in ends for word in end), item.nbytes]


def repeat(
    team: Team,
    job: int,
    trips: int,
    before: Sequence[Move],
    after: Sequence[Move],
    going: Array | None,
) -> int:
    going = np.array(True) if going is None else going
    header = (*team.addresses, job, address_of(going), trips, len(before), len(before) + len(after))
    words = array("q", [*header, *(word for move in (*before, *after) for word in _words(move))])
    _code()[0](words.buffer_info()[0])
    return words[_Loop.TRIPS]
