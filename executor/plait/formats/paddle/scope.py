"""Gives each assignment to a variable a value of its own."""

from __future__ import annotations

from collections import ChainMap, Counter
from dataclasses import dataclass, field, replace

from plait.formats.paddle.call import Call, Facts
from plait.formats.paddle.description import Block, Variable
from plait.graph.ir import Node, Value


@dataclass(frozen=True)
class Scope:
    """One block while it is read. What it assigns stays here until its op hands that out."""

    variables: ChainMap[str, Variable] = field(default_factory=ChainMap)
    current: ChainMap[str, Value | None] = field(default_factory=ChainMap)
    nodes: list[Node] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    versions: Counter[str] = field(default_factory=Counter)

    def inside(self, block: Block) -> Scope:
        variables = self.variables.new_child(block.variables)
        current = self.current.new_child(dict.fromkeys(block.variables))
        return replace(self, variables=variables, current=current, nodes=[])

    def call(self, name: str) -> Call:
        return Call((name,), self.nodes, self.facts)

    def declared(self, name: str) -> Variable:
        return self.variables.get(name, Variable())

    def read(self, name: str) -> Value:
        if value := self.current.get(name):
            return value
        if self.declared(name).is_array:  # In the legacy dialect no op creates an array.
            return self.call(name).emit("SequenceEmpty")
        raise ValueError(f"it reads '{name}', which is not computed or is an unsupported output")

    def assign(self, name: str, value: Value) -> Value:
        """The first version of `x` is named `x`, and later ones `x@1`, `x@2` and so on."""
        if value.name:
            call = self.call(name)
            alias = call.emit("Identity", value) if value.constant is None else replace(value)
            value = call.with_lod(alias, call.lod(value))
        value.name = f"{name}@{self.versions[name]}" if self.versions[name] else name
        self.versions[name] += 1
        self.current[name], self.facts.declared[value] = value, self.declared(name)
        return value
