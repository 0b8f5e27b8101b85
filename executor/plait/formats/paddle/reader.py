"""Translates a Paddle program, operation by operation, into our graph."""

from collections.abc import Mapping

from plait.errors import ModelError
from plait.formats.emitter import Refusals
from plait.formats.paddle.control import translate_if, translate_while
from plait.formats.paddle.description import Block, Description, Operation, Variable
from plait.formats.paddle.scope import Scope
from plait.formats.paddle.translation import TRANSLATIONS
from plait.graph.ir import Graph, Value
from plait.graph.program import TensorSpec
from plait.graph.types import INT64, Array
from plait.ops.ragged import LOD_SUFFIX

Ends = dict[TensorSpec, Value]

_CONTROL = {"if": translate_if, "while": translate_while}
_MOST_LEVELS = 8
_ADVICE = "\nExport the model without them, and with no fusion or quantisation applied."


def read_graph(
    description: Description, weights: Mapping[str, Array]
) -> tuple[Graph, tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    """The graph, with its inputs and outputs as the file declares them."""
    reader = _Reader(description)
    scope = Scope().inside(description.main)
    for name, array in weights.items():
        scope.assign(name, Value.of(array))
    inputs: Ends = {}
    for name in description.main.arguments:
        inputs |= _feed(scope, name)
    reader.read_block(description.main, scope)
    reader.refusals.raise_any(_ADVICE)
    outputs: Ends = {}
    for name, variable in description.fetches.items():
        if name in description.main.arguments:
            name += "@out"  # One name cannot stand for two values.
        outputs |= _fetch(scope, name, variable)
    graph = Graph(list(inputs.values()), scope.nodes, list(outputs.values()))
    return graph, tuple(inputs), tuple(outputs)


def _spec(name: str, variable: Variable) -> TensorSpec:
    if variable.shape is None:
        return TensorSpec(name, variable.dtype, None, "sequence" if variable.is_array else "tensor")
    return TensorSpec(name, variable.dtype, tuple(d if d >= 0 else None for d in variable.shape))


def _feed(scope: Scope, name: str) -> Ends:
    """The input, and a companion for each level of its LoD."""
    variable, call = scope.declared(name), scope.call(name)
    if variable.dtype is None or variable.levels > _MOST_LEVELS:
        raise ModelError(f"input '{name}' has a type that is not supported")
    value = scope.assign(name, Value(""))
    inputs, lod = {_spec(name, variable): value}, [value]
    for level in range(variable.levels):
        companion = Value(name + LOD_SUFFIX * (level + 1))
        inputs[TensorSpec(companion.name, INT64, (None,), "optional")] = companion
        lod.append(call.emit("Offsets", lod[-1], companion, name=companion.name, nested=level > 0))
    call.with_lod(value, tuple(lod[1:]))
    return inputs


def _fetch(scope: Scope, name: str, variable: str) -> Ends:
    try:
        value = scope.read(variable)
    except ValueError as error:
        raise ModelError(f"cannot give output '{name}': {error}") from error
    outputs = {_spec(name, scope.declared(variable)): value}
    for level, offsets in enumerate(scope.call(name).lod(value), 1):
        outputs[TensorSpec(name + LOD_SUFFIX * level, INT64, (None,))] = offsets
    return outputs


class _Reader:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._weights_read: set[str] = set()
        self.refusals = Refusals()

    def read_block(self, block: Block, scope: Scope) -> None:
        for operation in block.operations:
            try:
                if control := _CONTROL.get(operation.type):
                    control(operation, scope, self.read_block)
                else:
                    self._translate(operation, scope)
            except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
                self.refusals.add(operation.type, operation.name, error)
                written = [name for inner in operation.blocks for name in inner.outer_writes()]
                for name in operation.assigned + written:
                    scope.assign(name, Value(""))

    def _translate(self, operation: Operation, scope: Scope) -> None:
        translation = TRANSLATIONS.get((self._description.dialect, operation.type))
        if translation is None:
            raise ValueError("it is not supported")
        targets = [operation.outputs.get(slot, []) for slot in translation.outputs]
        call = scope.call(operation.name)
        call.results = [scope.declared(name) for name in targets[0]]

        def read(name: str) -> Value:
            if name in self._description.weights and scope.versions[name] == 1:
                self._weights_read.add(name)
            return scope.read(name)

        for names, values in zip(targets, translation.apply(call, operation, read), strict=False):
            if names and len(names) != len(values):
                raise ValueError(f"it gives {len(values)} outputs, not {len(names)}")
            for name, value in zip(names, values, strict=False):
                if name in self._weights_read:
                    raise ValueError(f"it changes the weight '{name}' from one run to the next")
                scope.assign(name, value)
