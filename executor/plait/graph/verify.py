"""Checks the invariants that every reader and pass must keep."""

from plait.errors import ModelError
from plait.graph.dims import Symbol, symbols_of
from plait.graph.ir import BIND, Graph, Node, Value


def verify(graph: Graph) -> None:
    """Raise unless each value is assigned once, before its use, and each symbol is read once."""
    defined: set[Value] = set()

    def define(value: Value) -> None:
        if value in defined:
            raise ModelError(f"'{value.name}' is assigned twice")
        defined.add(value)

    def use(value: Value, reader: str) -> None:
        if value.constant is None and value not in defined:
            raise ModelError(f"{reader} reads '{value.name}', which nothing before it computes")

    for value in graph.inputs:
        define(value)
    for node in graph.nodes:
        for value in node.operands:
            use(value, node.label)
        for value in node.outputs:
            define(value)
        for block in node.blocks.values():
            verify(block)
    for value in graph.outputs:
        use(value, "the graph's output")
    _verify_symbols(graph)


def bound_symbols(node: Node) -> list[Symbol]:
    """The symbols that a `Bind` node reads, in order."""
    return [*(symbol for _, symbol in node.attributes["axes"]), *node.attributes["elements"]]


def _verify_symbols(graph: Graph) -> None:
    bound = [symbol for node in graph.nodes if node.op == BIND for symbol in bound_symbols(node)]
    if len(bound) != len(set(bound)):
        raise ModelError("a symbol is bound twice")
    dims = {dim for value in graph.values() if value.type for dim in value.shape}
    used = symbols_of(dims).union(*(guard.symbols for guard in graph.guards))
    if unbound := used.difference(bound):
        raise ModelError(f"nothing binds the symbols {sorted(map(str, unbound))}")
