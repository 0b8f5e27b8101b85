"""Turns the bytes of an ONNX file into a program."""

import hashlib
from pathlib import Path

from google.protobuf.message import DecodeError, Message
from onnx import ModelProto, TensorProto

from plait.errors import ModelError
from plait.formats.onnx import (  # noqa: F401 (they register)
    contrib,
    contrib_attention,
    contrib_quantised,
    ml,
    ml_svm,
    ml_trees,
    upgrades,
    upgrades_nn,
)
from plait.formats.onnx.reader import Reader
from plait.formats.onnx.tensors import Tensors, tensor_spec
from plait.graph.program import Program

_MALFORMED = (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def read_model(
    content: bytes, digest: str, folder: Path | None
) -> tuple[Program, tuple[Path, ...]]:
    """The program, and the external data files that it read."""
    model = _parsed(content)
    tensors = Tensors(folder)
    try:
        graph = Reader(model, tensors).main_graph()
        declared = {value.name: value.type for value in model.graph.input}
        inputs = tuple(tensor_spec(value.name, declared[value.name]) for value in graph.inputs)
        outputs = tuple(ml.output_spec(value, model.graph) for value in model.graph.output)
    except (ValueError, IndexError) as error:
        raise ModelError(str(error)) from error
    except _MALFORMED as error:
        raise ModelError(f"it is damaged, or not as ONNX specifies ({error})") from error
    except MemoryError as error:
        raise ModelError(f"it describes more than fits in memory ({error})") from error
    if files := tensors.file_digests:
        digest = hashlib.sha256("".join([digest, *files.values()]).encode()).hexdigest()
    return Program(graph, inputs, outputs, "onnx", digest), tuple(files)


def _parsed(content: bytes) -> ModelProto:
    if not content:
        raise ModelError("it is empty")
    try:
        model = ModelProto.FromString(content)
    except DecodeError as error:
        raise ModelError("it is not an ONNX model, or it was cut short") from error
    if not model.graph.output:
        raise ModelError("it is not an ONNX model, or its graph has no outputs")
    if model.ir_version >= 3 and not model.opset_import:
        raise ModelError("it names no opset, so it may have been cut short")
    _escape_bad_names(model)
    return model


def _escape_bad_names(message: Message) -> None:
    """Protobuf gives bytes for a string that is not UTF-8, where all that follows expects text."""

    def text(item: str | bytes) -> str:
        return item.decode(errors="backslashreplace") if isinstance(item, bytes) else item

    if isinstance(message, TensorProto):  # listing its fields would copy its data
        message.name = text(message.name)
        return
    for field, content in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for child in [content] if isinstance(content, Message) else content:
                _escape_bad_names(child)
        elif field.type == field.TYPE_STRING and not isinstance(content, str):
            if isinstance(content, bytes):
                setattr(message, field.name, text(content))
            elif bytes in map(type, content):
                content[:] = list(map(text, content))
