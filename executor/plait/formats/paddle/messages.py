"""The part of Paddle's protobuf schema that inference needs."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_SCHEMA: dict[str, dict[int, str]] = {
    "Program": {1: "repeated Block blocks"},
    "Block": {3: "repeated Variable variables", 4: "repeated Operation operations"},
    "Variable": {1: "string name", 2: "Type type", 3: "bool persistable"},
    "Type": {1: "int32 kind", 3: "Ragged tensor", 4: "Ragged array"},
    "Ragged": {1: "Tensor tensor", 2: "int32 levels"},
    "Tensor": {1: "int32 dtype", 2: "repeated int64 dims"},
    "Operation": {
        1: "repeated Slot inputs",
        2: "repeated Slot outputs",
        3: "string type",
        4: "repeated Attribute attributes",
    },
    "Slot": {1: "string name", 2: "repeated string variables"},
    # After the first two, the fields are in the order of the codes that `type` holds.
    "Attribute": {
        1: "string name",
        2: "int32 type",
        3: "int32 int",
        4: "float float",
        5: "string text",
        6: "repeated int32 ints",
        7: "repeated float floats",
        8: "repeated string texts",
        10: "bool flag",
        11: "repeated bool flags",
        12: "int32 block",
        13: "int64 long",
        14: "repeated int32 blocks",
        15: "repeated int64 longs",
        16: "repeated double doubles",
        17: "string variable",
        18: "repeated string variables",
        19: "double double",
        20: "Scalar scalar",
        21: "repeated Scalar scalars",
    },
    "Scalar": {1: "int32 type", 2: "bool flag", 3: "int64 long", 4: "double double"},
}

ATTRIBUTE_FIELDS = [text.split()[-1] for text in _SCHEMA["Attribute"].values()][2:]
"""For each type code, the field that holds the value."""


def _message_classes() -> dict[str, Any]:
    field_type: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", package="paddle")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, text in fields.items():
            *repeated, type_name, name = text.split()
            label = field_type.LABEL_REPEATED if repeated else field_type.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if type_name in _SCHEMA:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".paddle.{type_name}"
            else:
                field.type = field_type.Type.Value(f"TYPE_{type_name.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _message_classes()
ProgramMessage: Any = _CLASSES["paddle.Program"]
TensorMessage: Any = _CLASSES["paddle.Tensor"]
