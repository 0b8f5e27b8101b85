"""The requests that a version runs before it takes any of a client's."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait_server.config.schema import WarmUp, WarmUpInput
from plait_server.feed_files import read_feeds
from plait_server.logs import logger
from plait_server.protocol import binary, request
from plait_server.protocol.datatypes import TEXT, Array
from plait_server.protocol.signature import feeds_from, require_declared
from plait_server.served import ServedModel

Feeds = dict[str, Any]

_SAMPLE_SECONDS = 10.0


def warm_up(model: ServedModel, folder: Path | None) -> None:
    """A configured request must succeed. The sample request, which stands in for them, need not."""
    # An interpreter apart shares the builds and plans, but leaves the model's figures at zero.
    served = model.interpreter
    interpreter = plait.Interpreter(
        model.program, served.threads, served.place, precision=served.precision
    )
    if not model.config.warmup:
        try:
            for feeds in warm_up_feeds(model, folder):
                interpreter.run(feeds, timeout=_SAMPLE_SECONDS)
        except plait.PlaitError as error:
            logger.warning("the sample request of %s fails: %s", model.name, error)
        return
    try:
        for feeds in warm_up_feeds(model, folder):
            interpreter.run(feeds)
    except plait.PlaitError as error:
        raise plait.ModelError(f"a warm-up request failed: {error}") from error


def warm_up_feeds(model: ServedModel, folder: Path | None) -> Iterator[Feeds]:
    """Those that the configuration lists, or else the sample request's."""
    if folder and model.config.warmup:
        for each in model.config.warmup:
            try:
                yield _feeds(each, model.program, folder)
            except OSError as error:
                raise plait.InputError(f"{error.filename}: {error.strerror}") from None
    elif model.sample:
        yield model.arguments(request.from_document(model.sample))[0]


def _feeds(warm_up: WarmUp, program: plait.Program, folder: Path) -> Feeds:
    if warm_up.inputs is None:
        path = folder / str(warm_up.file)
        path.stat()  # or a missing file with "=" in its path would be read as NAME=FILE
        return read_feeds([str(path)], program)[0]
    specs = {spec.name: spec for spec in program.inputs}
    require_declared("input", warm_up.inputs, specs)
    tensors = {name: _made_up(specs[name], how, folder) for name, how in warm_up.inputs.items()}
    return feeds_from(tensors, program)


def _made_up(spec: plait.TensorSpec, how: WarmUpInput, folder: Path) -> Array:
    dtype = spec.dtype or np.dtype(np.float32)
    if how.file:
        content = (folder / how.file).read_bytes()
        try:
            return binary.from_bytes(memoryview(content), dtype, how.shape)
        except plait.InputError:  # Triton's files hold one row of the batch
            row = binary.from_bytes(memoryview(content), dtype, how.shape[1:])
            return np.broadcast_to(row, how.shape).copy()
    if dtype == TEXT:
        return np.full(how.shape, "", TEXT)
    if how.fill == "zeros":
        return np.zeros(how.shape, dtype)
    # Integers are often indices or masks, for which only 0 and 1 are sure to be valid.
    values = np.random.default_rng(0).random(math.prod(how.shape)).reshape(how.shape)
    return (values.round() if dtype.kind in "biu" else values).astype(dtype)
