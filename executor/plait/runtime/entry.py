"""A way into a program: which values are fed and which are fetched."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plait.errors import InputError
from plait.graph.dims import Dim, Symbol
from plait.graph.ir import Graph, Node, Value
from plait.graph.program import Program, TensorSpec
from plait.graph.types import Data, DType, TensorType, shape_text

FeedKinds = tuple[tuple[tuple[DType, int] | None, ...], bool]
"""Each feed's dtype and rank, and whether the dims that share a name are equal."""


@dataclass(frozen=True, eq=False)
class Entry:
    """`graph` is pruned to the fetches. `feeds` and `fetches` match its ends by position."""

    key: str
    graph: Graph
    feeds: tuple[TensorSpec, ...]
    fetches: tuple[str, ...]

    @staticmethod
    def of(program: Program, feeds: Collection[str], fetches: Collection[str]) -> Entry:
        declared = {spec.name: spec for spec in program.inputs}
        outputs = [spec.name for spec in program.outputs]
        _require_known(feeds, program, "input", list(declared))
        _require_known(fetches, program, "output", outputs)
        optional = (name for name, spec in declared.items() if spec.kind == "optional")
        fed = sorted({*feeds, *optional})
        # With the usual feeds, one build serves every subset of the declared outputs.
        usual = fed == sorted(declared) and set(fetches) <= set(outputs)
        fetched = outputs if usual else sorted(set(fetches))
        inputs, results = ([program.values[name] for name in names] for names in (fed, fetched))
        graph = _capturing(program.graph.between(inputs, results), inputs)
        if missing := [f"'{value.name}'" for value in graph.free_values()]:
            raise InputError(f"missing input{'s' * (len(missing) > 1)} {', '.join(missing)}")
        specs = tuple(declared.get(name) or _inner_spec(name, program.values[name]) for name in fed)
        return Entry(repr((program.digest, fed, fetched)), graph, specs, tuple(fetched))

    def kinds_of(self, feeds: Sequence[Data]) -> FeedKinds:
        """Check the feeds against their specs, and tell which build they need."""
        kinds: list[tuple[DType, int] | None] = []
        named: dict[str, int] = {}
        tied = True
        for spec, feed in zip(self.feeds, feeds, strict=True):
            if not isinstance(feed, np.ndarray):
                kinds.append(None)
                continue
            spec.require_dtype(feed.dtype)
            if spec.shape is not None:
                if len(spec.shape) != feed.ndim:
                    raise _shape_error(spec, feed.shape, f"rank {len(spec.shape)}, as in")
                for dim, extent in zip(spec.shape, feed.shape, strict=True):
                    if isinstance(dim, str):
                        tied = tied and named.setdefault(dim, extent) == extent
                    elif dim is not None and dim != extent:
                        raise _shape_error(spec, feed.shape, "shape")
            kinds.append((feed.dtype, feed.ndim))
        return tuple(kinds), tied

    def declared_kinds(self, with_optionals: bool = False) -> FeedKinds | None:
        """The kinds of feeds that the specs describe, if they leave nothing open."""
        kinds: list[tuple[DType, int] | None] = []
        for spec in self.feeds:
            if spec.kind != "tensor" and not (with_optionals and spec.kind == "optional"):
                kinds.append(None)
            elif spec.dtype is None or spec.shape is None:
                return None
            else:
                kinds.append((spec.dtype, len(spec.shape)))
        return tuple(kinds), True

    def types(self, kinds: FeedKinds) -> list[TensorType | None]:
        """The feeds' types.

        Exporters reuse a dim's name carelessly, so feeds that break a tie are not refused: they
        get a build of their own, in which every dim is apart and the graph's guards decide.
        """

        def symbol(spec: TensorSpec, axis: int) -> Dim:
            dim = spec.shape[axis] if spec.shape else None
            if isinstance(dim, int):
                return dim
            if dim is None or not kinds[1]:
                return Symbol(f"{spec.name}[{axis}]", (spec.name,)).dim
            sharing = tuple(other.name for other in self.feeds if dim in (other.shape or ()))
            # A leading # is kept for the symbols that arise inside the graph.
            return Symbol(dim.replace("#", "##").replace("[", "[["), sharing).dim

        return [
            kind and TensorType(kind[0], tuple(symbol(spec, axis) for axis in range(kind[1])))
            for spec, kind in zip(self.feeds, kinds[0], strict=True)
        ]


def _shape_error(spec: TensorSpec, shape: Sequence[int], what: str) -> InputError:
    expected = shape_text(spec.shape or ())
    return InputError(f"input '{spec.name}' must have {what} {expected}, not {shape_text(shape)}")


def _require_known(
    names: Iterable[Hashable], program: Program, what: str, usual: list[str]
) -> None:
    for name in names:
        if name not in program.values:
            close = difflib.get_close_matches(str(name), usual, 1)
            hint = f"did you mean '{close[0]}'?" if close else f"the {what}s are {', '.join(usual)}"
            raise InputError(f"unknown {what} '{name}'; {hint}")


def _inner_spec(name: str, value: Value) -> TensorSpec:
    return TensorSpec(name, value.dtype if value.type else None, None)


def _capturing(graph: Graph, fed: Sequence[Value]) -> Graph:
    """Sub-blocks refer to constants directly, so a constant that is fed must be passed down."""
    constants = [value for value in fed if value.constant is not None]

    def passing(node: Node) -> Node:
        blocks = {
            name: _capturing(replace(block, inputs=[*block.inputs, *constants]), constants)
            for name, block in node.blocks.items()
        }
        attributes = {**node.attributes, **blocks}
        return replace(node, inputs=[*node.inputs, *constants], attributes=attributes)

    if not constants:
        return graph
    return replace(graph, nodes=[passing(node) if node.blocks else node for node in graph.nodes])
