"""One translation serves both dialects. A *spelling* says where each keeps the arguments.

    legacy="reshape2(X, shape=ShapeTensor|Shape) -> Out"
    pir="reshape(x, shape)"

- `a|b(...)` serves several op types.
- A bare legacy name is the input slot for the next parameter.
- A bare PIR name is the parameter for the next operand. `_` is an operand that has no effect.
- `parameter=A|b` takes the first of these slots and attributes that is filled.
- Failing those, a parameter takes the attribute of its own name, and then its default.
- `->` lists the outputs that the results go to: by default `Out`, or PIR's results in order.

A parameter annotated `int`, `float` or `Ints` must be known at load, even if a tensor gives it.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from plait.formats.emitter import refuse
from plait.formats.paddle.call import Call, known
from plait.formats.paddle.description import Dialect, Operation, Slot
from plait.graph.ir import Value

type Ints = Sequence[int]
type Values = Sequence[Value]

type Function = Callable[..., Value | list[Value] | tuple[Value | list[Value], ...]]
"""`(call, *arguments)` to one output, or a tuple of them. An output may be a list of values."""

_SPELLING = re.compile(r"(?P<types>[\w|]+)\((?P<arguments>.*)\)(?: -> (?P<outputs>.+))?")

_FUSIONS = ("fuse_activation", "fuse_relu", "fuse_with_relu", "fuse_relu_before_depthwise_conv")
"""Attributes with which Paddle's optimiser makes a plain op do more."""


@dataclass(frozen=True)
class Translation:
    function: Function
    parameters: Sequence[inspect.Parameter]
    sources: dict[str, list[Slot]]
    outputs: Sequence[Slot]
    rowwise: bool

    def apply(
        self, call: Call, operation: Operation, read: Callable[[str], Value]
    ) -> list[list[Value]]:
        """The values for each of `outputs`."""
        accepted = {slot for slots in self.sources.values() for slot in slots}
        if extra := [slot for slot in operation.inputs if slot not in accepted]:
            raise ValueError(f"its input '{extra[0]}' is not supported")
        refuse(**{name: operation.attributes.get(name) for name in _FUSIONS})
        arguments = {}
        for parameter in self.parameters:
            given = _first_filled(operation, self.sources[parameter.name], read)
            if given is not None:
                arguments[parameter.name] = _converted(given, parameter)
            elif parameter.default is parameter.empty:
                raise KeyError(parameter.name)
        result = self.function(call, **arguments)
        outputs = result if isinstance(result, tuple) else (result,)
        results = [output if isinstance(output, list) else [output] for output in outputs]
        if self.rowwise:
            first = arguments[self.parameters[0].name]
            lod = call.lod(first if isinstance(first, Value) else first[0])
            for value in results[0]:
                call.facts.lods.setdefault(value, lod)
        return results


TRANSLATIONS: dict[tuple[Dialect, str], Translation] = {}


def translation[F: Function](
    *, legacy: str = "", pir: str = "", rowwise: bool = False
) -> Callable[[F], F]:
    """Register a function. The first output of a `rowwise` one has its first input's LoD."""

    def register(function: F) -> F:
        if legacy:
            _register("legacy", legacy, function, rowwise)
        if pir:
            _register("pir", pir, function, rowwise)
        return function

    return register


def _register(dialect: Dialect, spelling: str, function: Function, rowwise: bool) -> None:
    parts = _SPELLING.fullmatch(spelling)
    assert parts, spelling
    parameters = list(inspect.signature(function).parameters.values())[1:]
    sources: dict[str, list[Slot]] = {parameter.name: [] for parameter in parameters} | {"_": []}
    for position, argument in enumerate(parts["arguments"].replace(",", " ").split()):
        name, _, slots = argument.partition("=")
        if slots:
            sources[name] += slots.split("|")
        elif dialect == "pir":
            sources[name].append(position)
        else:
            sources[parameters[position].name].append(name)
    for name, listed in sources.items():
        listed.append(name)
    outputs: list[Slot] = list((parts["outputs"] or "Out").split(", "))
    if dialect == "pir":
        outputs = [int(slot) for slot in outputs] if parts["outputs"] else [0, 1, 2]
    for type_ in parts["types"].split("|"):
        assert (dialect, type_) not in TRANSLATIONS, f"{type_} is translated twice"
        TRANSLATIONS[dialect, type_] = Translation(function, parameters, sources, outputs, rowwise)


def _first_filled(operation: Operation, slots: list[Slot], read: Callable[[str], Value]) -> Any:
    for slot in slots:
        if names := operation.inputs.get(slot):
            return read(names[0]) if len(names) == 1 else [read(name) for name in names]
        if isinstance(slot, str) and operation.attributes.get(slot) not in (None, []):
            return operation.attributes[slot]
    return [] if any(operation.attributes.get(str(slot)) == [] for slot in slots) else None


def _converted(given: Any, parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if annotation == Values:
        return [given] if isinstance(given, Value) else given
    if annotation not in (int, float, Ints):
        return given
    if (numbers := known(given)) is None:
        raise ValueError(f"its '{parameter.name}' must be a constant")
    return [int(number) for number in numbers] if annotation == Ints else annotation(numbers[0])
