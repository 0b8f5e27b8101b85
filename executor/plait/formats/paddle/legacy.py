"""Parses the protobuf dialect, which `.pdmodel` and `__model__` files hold."""

from typing import Any

from plait.formats.paddle.description import (
    Block,
    Description,
    Operation,
    Slot,
    Variable,
    dtype_of,
)
from plait.formats.paddle.messages import ATTRIBUTE_FIELDS, ProgramMessage

_TENSOR, _ARRAY = 7, 13
_SCALAR_FIELDS = {1: "flag", 2: "long", 3: "double"}


def parse_legacy(content: bytes) -> Description:
    messages = dict(enumerate(ProgramMessage.FromString(content).blocks))
    weights = {
        variable.name: _variable(variable.type)
        for block in messages.values()
        for variable in block.variables
        if variable.persistable and variable.type.kind == _TENSOR
    }
    main = _block(messages, 0)

    def ends(type_: str) -> list[Operation]:
        found = (operation for operation in main.operations if operation.type == type_)
        return sorted(found, key=lambda operation: operation.attributes["col"])

    main.arguments = [feed.outputs["Out"][0] for feed in ends("feed")]
    fetched = [fetch.inputs["X"][0] for fetch in ends("fetch")]
    main.operations = [o for o in main.operations if o.type not in ("feed", "fetch")]
    return Description("legacy", main, {name: name for name in fetched}, weights)


def _block(messages: dict[int, Any], index: int) -> Block:
    message = messages.pop(index)  # So that no block can contain itself.
    return Block(
        {v.name: _variable(v.type) for v in message.variables if not v.persistable or not index},
        [_operation(operation, messages) for operation in message.operations],
    )


def _variable(type_: Any) -> Variable:
    if type_.kind == _ARRAY:
        return Variable(dtype_of(type_.array.tensor.dtype), is_array=True)
    if type_.kind != _TENSOR:
        return Variable()
    tensor = type_.tensor.tensor
    return Variable(dtype_of(tensor.dtype), tuple(tensor.dims), type_.tensor.levels)


def _operation(message: Any, blocks: dict[int, Any]) -> Operation:
    def slots(listed: Any) -> dict[Slot, list[str]]:
        return {slot.name: list(slot.variables) for slot in listed if slot.variables}

    operation = Operation(message.type, slots(message.inputs), slots(message.outputs), {})
    for attribute in message.attributes:
        field = ATTRIBUTE_FIELDS[attribute.type]
        value = getattr(attribute, field)
        if field == "block":
            operation.blocks.append(_block(blocks, value))
        elif field in ("variable", "variables"):
            operation.inputs[attribute.name] = [value] if field == "variable" else list(value)
        else:
            operation.attributes[attribute.name] = _plain(value)
    if operation.type in ("conditional_block", "while"):
        _as_in_pir(operation)
    elif operation.type == "write_to_array":  # It reads the array that it assigns.
        operation.inputs["Array"] = operation.outputs["Out"]
    # The number is only float32, while the text is exact.
    if text := operation.attributes.get("str_value"):
        operation.attributes["value"] = int(text) if text.lstrip("-").isdigit() else float(text)
    return operation


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "DESCRIPTOR"):
        return getattr(value, _SCALAR_FIELDS[value.type])
    return [_plain(item) for item in value]


def _as_in_pir(operation: Operation) -> None:
    """These ops work only by assigning outer variables, so their lists of those add nothing."""
    operation.outputs = {}
    if operation.type == "while":
        operation.inputs = {0: operation.inputs["Condition"]}
        operation.blocks[0].results = operation.inputs[0]
    elif operation.attributes.get("is_scalar_condition"):
        operation.type, operation.inputs = "if", {0: operation.inputs["Cond"]}
        operation.blocks.append(Block())
