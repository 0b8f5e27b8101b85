"""Generates the driver, which walks a segment's steps, and the loop of the threads that help it.

The caller leads. If cores are idle it opens its job to the team's helpers, and all of them claim
tiles of each step in turn. Nobody waits for a helper to arrive, so a job needs none to finish.
"""

from collections.abc import Callable

from llvmlite import ir

from plait.backends.cpu.calls import is_wanted
from plait.backends.cpu.code import Code
from plait.backends.cpu.records import LINE, Job, Launch, Member, Team
from plait.backends.cpu.target import Target
from plait.backends.cpu.values import INT32, Int, Num, Pointer, call

# Costs count multiply-adds, of which a core does about 100,000 in a microsecond.
_LEAST_SHARED_JOB = 4_000_000
_LEAST_SHARED_STEP = 200_000
_TILE_COST = 40_000_000
_MOST_TILES_PER_THREAD = 4
_PAUSES_PER_YIELD = 256
_IDLE_NANOSECONDS = 200_000


class _DriverCode(Code):
    def spin_while(self, condition: Callable[[], Num]) -> None:
        """Yields now and then, in case the awaited thread needs this very core."""
        turns = self.variable(0)
        with self.while_(condition):
            if self.target.is_x86:
                call(self.builder, "llvm.x86.sse2.pause", ir.VoidType())
            else:
                call(self.builder, "llvm.aarch64.hint", ir.VoidType(), INT32(1))
            turns.set(turns.get() + 1)
            with self.when(turns.get() % _PAUSES_PER_YIELD == 0):
                self.call("sched_yield")


class _Walk:
    """One thread's way through a job."""

    def __init__(self, k: _DriverCode, job: Pointer, thread: Int) -> None:
        self.k, self.job, self.thread = k, job, thread
        self.members, self.count = job[Job.MEMBERS], job[Job.COUNT]
        self.first, self.stop, self.threads = job[Job.FIRST], job[Job.STOP], job[Job.THREADS]
        self.scratch = job[Job.SCRATCH] + job[Job.SCRATCH_BYTES] * thread

    def launch(self, step: Num) -> Pointer:
        return Pointer.at(self.job[Job.LAUNCHES]) + step * len(Launch)

    def member(self, index: Num) -> Pointer:
        return Pointer.at(Pointer.at(self.members)[index])

    def cost(self, step: Num) -> Num:
        total = self.k.variable(0)
        with self.k.loop(0, self.count) as index:
            table = Pointer.at(self.member(index)[Member.TABLE])
            total.set(total.get() + table[self.launch(step)[Launch.START]])
        return total.get()

    def wanted(self) -> Num:
        """Whether any request still waits for its answer."""
        k = self.k
        waiting = k.variable(0)
        with k.loop(0, self.count) as index, k.when(is_wanted(k, self.member(index))):
            waiting.set(1)
        return waiting.get() != 0

    def run_tile(self, step: Num, tile: Int, tiles: Int) -> None:
        launch = self.launch(step)
        arguments = self.members, self.count, launch.address, tile, tiles, self.scratch
        self.k.call(launch[Launch.KERNEL], *arguments)

    def alone(self) -> None:
        with self.k.loop(self.first, self.stop) as step, self.k.when(self.wanted()):
            self.run_tile(step, 0, 1)

    def tiles(self, step: Num) -> Num:
        k, cost = self.k, self.cost(step)
        each = k.min(cost // (self.threads * _TILE_COST) + 1, _MOST_TILES_PER_THREAD)
        return k.where(cost < _LEAST_SHARED_STEP, 1, self.threads * each)

    def progress(self, step: Num) -> Pointer:
        return Pointer.at(self.job[Job.PROGRESS]) + step * (self.threads + 1) * LINE

    def is_live(self) -> Num:
        return (self.job + Job.ABANDONED).read_shared() == 0

    def together(self, carry_on: Callable[[], Num]) -> None:
        """Take part in each step for as long as `carry_on` holds."""
        k = self.k
        step, settled = k.variable(self.first), k.variable(self.first)
        with k.while_(lambda: (step.get() < self.stop) & carry_on() & self.is_live()):
            with k.loop(settled.get(), self.launch(step.get())[Launch.BARRIER]) as earlier:
                finished, tiles = self.progress(earlier), self.tiles(earlier)
                k.spin_while(lambda: (finished.read_shared() < tiles) & self.is_live())
                settled.set(earlier + 1)
            with k.when(self.is_live()):
                self.claim_tiles(step.get())
            step.set(step.get() + 1)

    def claim_tiles(self, step: Num) -> None:
        """A thread's own tiles come first, so that it meets the same data in every run."""
        k, tiles, finished = self.k, self.tiles(step), self.progress(step)
        with k.when((tiles == 1) & (k.number(self.thread) == 0)):
            self.run_tile(step, 0, 1)
            finished.update_shared("add", 1)
        each = tiles // self.threads
        with k.loop(0, k.where(tiles == 1, 0, self.threads)) as turn:
            owner = (turn + self.thread) % self.threads
            claimed, tile = finished + (owner + 1) * LINE, k.variable(0)

            def claim() -> Num:
                tile.set(claimed.read_shared())
                with k.when(tile.get() < each):
                    tile.set(claimed.update_shared("add", 1))
                return tile.get() < each

            with k.while_(claim):
                self.run_tile(step, owner * each + tile.get(), tiles)
                finished.update_shared("add", 1)


def generate_driver(target: Target) -> str:
    """`drive(team, job)`"""
    k = _DriverCode(target, 2)
    team, job = map(Pointer.at, k.parameters)
    walk = _Walk(k, job, 0)
    leading = k.variable(0)
    with k.when((team + Team.RUNNING).update_shared("add", 1) + 1 < walk.threads):
        cost = k.variable(0)
        with k.loop(walk.first, walk.stop) as step:
            cost.set(cost.get() + walk.cost(step))
        with k.when(cost.get() >= _LEAST_SHARED_JOB):
            leading.set(1 - (team + Team.TAKEN).update_shared("xchg", 1))
    with k.when(leading.get() == 0):
        walk.alone()
    with k.when(leading.get() == 1):
        _lead(k, team, walk)
    (team + Team.RUNNING).update_shared("add", -1)
    return k.finish()


def _lead(k: _DriverCode, team: Pointer, walk: _Walk) -> None:
    with k.loop(
        walk.progress(walk.first).address, walk.progress(walk.stop).address, 8 * LINE
    ) as line:
        Pointer.at(line)[0] = 0
    team[Team.JOB] = walk.job.address
    (team + Team.EPOCH).update_shared("add", 1)
    with k.when((team + Team.PARKED).read_shared() != 0):
        k.call("pthread_mutex_lock", (team + Team.MUTEX).address)
        k.call("pthread_mutex_unlock", (team + Team.MUTEX).address)
        k.call("pthread_cond_broadcast", (team + Team.CONDITION).address)
    walk.together(walk.wanted)
    # Every tile has been claimed, or nobody wants the answer. Helpers finish those they hold.
    (walk.job + Job.ABANDONED).update_shared("xchg", 1)
    (team + Team.EPOCH).update_shared("add", 1)
    k.spin_while(lambda: (team + Team.HELPING).read_shared() != 0)
    (team + Team.TAKEN).update_shared("xchg", 0)


def generate_helper(target: Target) -> str:
    """`help(team, thread)`, which never returns."""
    k = _DriverCode(target, 2)
    team, thread = Pointer.at(k.parameters[0]), k.parameters[1]
    epoch, joined = team + Team.EPOCH, k.variable(0)

    def nothing_new() -> Num:
        current = epoch.read_shared()
        return (current % 2 == 0) | (current == joined.get())

    with k.while_(lambda: thread > 0):
        patience = k.now() + _IDLE_NANOSECONDS
        k.spin_while(lambda: nothing_new() & (k.now() < patience))
        with k.when(nothing_new()):
            k.call("pthread_mutex_lock", (team + Team.MUTEX).address)
            (team + Team.PARKED).update_shared("add", 1)
            with k.while_(nothing_new):
                k.call(
                    "pthread_cond_wait",
                    (team + Team.CONDITION).address,
                    (team + Team.MUTEX).address,
                )
            (team + Team.PARKED).update_shared("add", -1)
            k.call("pthread_mutex_unlock", (team + Team.MUTEX).address)
        # The leader closes the job, then waits for helpers; a helper signs in, then looks.
        (team + Team.HELPING).update_shared("add", 1)
        joined.set(epoch.read_shared())
        with k.when(joined.get() % 2 == 1):
            walk = _Walk(k, Pointer.at(team[Team.JOB]), thread)
            walk.together(lambda: (team + Team.RUNNING).read_shared() + thread <= walk.threads)
        (team + Team.HELPING).update_shared("add", -1)
    return k.finish()
