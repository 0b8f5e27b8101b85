"""A Paddle program as both dialects describe it: operations that read and assign variables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import ml_dtypes
import numpy as np

from plait.graph.types import DType

type Dialect = Literal["legacy", "pir"]

type Slot = str | int
"""The legacy dialect names an operation's inputs and outputs. PIR numbers them."""

_DTYPES = (
    (0, "bool", np.bool_),
    (1, "i16", np.int16),
    (2, "i32", np.int32),
    (3, "i64", np.int64),
    (4, "f16", np.float16),
    (5, "f32", np.float32),
    (6, "f64", np.float64),
    (20, "ui8", np.uint8),
    (21, "i8", np.int8),
    (22, "bf16", ml_dtypes.bfloat16),
)
_SPELLINGS: dict[int | str, DType] = {
    spelling: np.dtype(scalar)
    for code, tag, scalar in _DTYPES
    for spelling in (code, f"0.t_{tag}", np.dtype(scalar).name)
}


def dtype_of(spelling: int | str | None) -> DType | None:
    """From a legacy code, a PIR tag or a name. None for "undefined" and for those that we lack."""
    return None if spelling is None else _SPELLINGS.get(spelling)


@dataclass(frozen=True)
class Variable:
    """What the file declares. A dim of -1 is dynamic, and `levels` counts the levels of LoD."""

    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    levels: int = 0
    is_array: bool = False


@dataclass
class Operation:
    type: str
    inputs: dict[Slot, list[str]]
    outputs: dict[Slot, list[str]]
    attributes: dict[str, Any]
    blocks: list[Block] = field(default_factory=list)

    @property
    def assigned(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]

    @property
    def name(self) -> str:
        """Paddle's operations have none, so each goes by a variable that it assigns."""
        results = (self.outputs.get(slot) for slot in ("Out", "Output", "Y", "Hidden"))
        return next((names[0] for names in (*results, self.assigned) if names), self.type)


@dataclass
class Block:
    """`variables` are those declared here. Operations may also assign those of outer blocks."""

    variables: dict[str, Variable] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def walk(self) -> Iterator[Block]:
        yield self
        for operation in self.operations:
            for block in operation.blocks:
                yield from block.walk()

    def outer_writes(self) -> list[str]:
        """The variables of enclosing blocks that a run of this one may assign."""
        names: list[str] = []
        for operation in self.operations:
            names += operation.assigned
            names += (name for block in operation.blocks for name in block.outer_writes())
        return [name for name in dict.fromkeys(names) if name not in self.variables]


@dataclass
class Description:
    """The arguments of `main` are the feeds. `fetches` maps each output's name to its variable."""

    dialect: Dialect
    main: Block
    fetches: dict[str, str]
    weights: dict[str, Variable]
