"""The state of one request on its way through a build."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from plait.backends.backend import Resident
from plait.errors import RunError
from plait.graph.dims import Symbol
from plait.graph.ir import Value
from plait.graph.types import Array, Data
from plait.runtime.control import Control
from plait.runtime.executable import Executable, Plan


class Run:
    """`depth` counts the sub-blocks that enclose it. After the first error it only waits to end."""

    plan: Plan

    def __init__(
        self,
        executable: Executable,
        feeds: Sequence[Data],
        control: Control,
        depth: int = 0,
        symbols: Mapping[Symbol, int] | None = None,
    ) -> None:
        self.feeds, self.control, self.depth = feeds, control, depth
        self.error: Exception | None = None
        self.begin(executable, symbols)

    def begin(self, executable: Executable, symbols: Mapping[Symbol, int] | None = None) -> None:
        """`symbols` are those of the first stage, if they are known already."""
        self.executable = executable
        self.symbols: dict[Symbol, int] = dict(symbols or {})
        self.values: dict[Value, Data] = dict(zip(executable.build.inputs, self.feeds, strict=True))
        self._unread = dict(executable.build.reads)
        if symbols is None:
            self._read_symbols(0)
        self._plan_stage(0)

    def fail(self, error: Exception) -> None:
        self.error = self.error or error

    def attempt(self, action: Callable[..., object], *arguments: object) -> None:
        """Any exception fails this run alone."""
        try:
            action(*arguments)
        except Exception as error:
            self.fail(error)

    def enter_stage(self, number: int) -> None:
        """Read the stage's symbols and find its plan, which checks its guards."""
        self._read_symbols(number)
        self._plan_stage(number)

    def _read_symbols(self, number: int) -> None:
        symbols = self.symbols
        for bind in self.executable.build.stages[number].binds:
            (value,) = bind.operands
            array = self.values[value]
            if not isinstance(array, np.ndarray) or array.ndim != value.rank:
                raise RunError(f"'{value.name}' did not turn out to be {value.type}")
            for axis, symbol in bind.attributes["axes"]:
                symbols[symbol] = array.shape[axis]
            if elements := bind.attributes["elements"]:
                symbols.update(zip(elements, map(int, array.flat), strict=True))
            self.done_reading((value,))

    def _plan_stage(self, number: int) -> None:
        self.plan = self.executable.plan(number, self.symbols)
        self.values.update(self.plan.literals)

    def read(self, value: Value | None) -> Data:
        if value is None:
            return None
        return self.values[value] if value.constant is None else value.constant

    def read_as_planned(self, value: Value, shape: tuple[int, ...]) -> Array:
        """An array for native code, which trusts the plan and so must not be given any other."""
        array = self.values[value]
        if type(array) is Resident and array.shape == shape:
            return array
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype != value.dtype:
            raise RunError(f"'{value.name}' did not turn out to be {value.type}")
        return array if array.flags.c_contiguous else array.copy()

    def write(self, values: Sequence[Value], results: Sequence[Data]) -> None:
        for value, result in zip(values, results, strict=True):
            if value in self._unread:
                self.values[value] = result

    def done_reading(self, values: Sequence[Value]) -> None:
        """Free each value whose last reader this was."""
        for value in values:
            self._unread[value] -= 1
            if not self._unread[value]:
                del self.values[value]

    def outputs(self) -> list[Data]:
        if self.error:
            raise self.error
        return [self.read(value) for value in self.executable.build.outputs]
