"""The layouts of the words that Python, the driver and the kernels exchange."""

from enum import IntEnum

LINE = 8
"""Words in a cache line. Words that different threads write lie at least this far apart."""


class Member(IntEnum):
    """One request of a group."""

    TABLE = 0
    STOP = 1
    """Not 0 once the request has failed, or its caller has given up."""
    DEADLINE = 2
    FAILED_STEP = 3
    """Where the arguments of the step that failed start, plus one."""
    BAD_INDEX = 4
    AXIS_EXTENT = 5
    BASES = 6


class Launch(IntEnum):
    """One step of a segment."""

    KERNEL = 0
    START = 1
    BARRIER = 2
    """How many steps from the first must be complete before this one may begin."""
    NEXT_WEIGHTS = 3
    """Where the arguments of the next step with packed weights hold their address, or 0."""


class Job(IntEnum):
    """One call of the driver."""

    LAUNCHES = 0
    FIRST = 1
    STOP = 2
    MEMBERS = 3
    COUNT = 4
    PROGRESS = 5
    """For each step, a line for its finished tiles, then one for each thread's claimed tiles."""
    SCRATCH = 6
    SCRATCH_BYTES = 7
    THREADS = 8
    ABANDONED = 9


class Team(IntEnum):
    """What the threads of one work queue share."""

    EPOCH = 0
    """Odd while a job is open to helpers."""
    JOB = 1
    RUNNING = LINE
    """How many calls of the driver are under way."""
    TAKEN = 2 * LINE
    HELPING = 3 * LINE
    PARKED = 4 * LINE
    MUTEX = 5 * LINE
    CONDITION = 7 * LINE
    END = 9 * LINE
