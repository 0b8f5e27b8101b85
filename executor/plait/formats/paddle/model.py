"""Turns a Paddle graph file, and the weights beside it, into a program."""

import hashlib
import json
from pathlib import Path

from google.protobuf.message import DecodeError

from plait.errors import ModelError
from plait.formats.paddle import files, translations  # noqa: F401 (they register)
from plait.formats.paddle.description import Description
from plait.formats.paddle.legacy import parse_legacy
from plait.formats.paddle.pir import parse_pir
from plait.formats.paddle.reader import read_graph
from plait.formats.paddle.weights import read_weights
from plait.graph.program import Program

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError)


def read_model(content: bytes, path: Path) -> tuple[Program, tuple[Path, ...]]:
    """The program, and the weights files that it read."""
    description = describe(content)
    if not description.fetches:
        raise ModelError(f"it fetches nothing, so it is not for inference; {files.HOW_TO_EXPORT}")
    weights, digests = read_weights(path, description.weights)
    graph, inputs, outputs = read_graph(description, weights)
    digest = hashlib.sha256(content + "".join(digests.values()).encode()).hexdigest()
    return Program(graph, inputs, outputs, "paddle", digest), tuple(digests)


def describe(content: bytes) -> Description:
    """The content tells the dialect, since files get renamed."""
    if not content:
        raise ModelError("it is empty")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as json_error:
        try:
            return parse_legacy(content)
        except (DecodeError, *_MALFORMED) as error:
            raise ModelError(
                "it is not a Paddle program, or it was cut short; copy it again. "
                f"It is neither protobuf nor JSON ({json_error})"
            ) from error
    try:
        return parse_pir(document)
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelError(
            f"it is JSON, but not a program as Paddle writes it ({cause}); {files.HOW_TO_EXPORT}"
        ) from error
