"""A request that a model will answer, for people to start from."""

import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import plait
from plait_server.protocol import request
from plait_server.protocol.datatypes import DATATYPES
from plait_server.served import ServedModel

_SIZES_TO_TRY = (4, 1, 48, 256)
_MAX_ELEMENTS = 2**20
_TRIAL_SECONDS = 5.0
_FILLERS = {"b": True, "i": 1, "u": 1, "O": "text"}

_found: WeakKeyDictionary[ServedModel, dict[str, Any] | None] = WeakKeyDictionary()


def sample_request(model: ServedModel) -> dict[str, Any] | None:
    """The model's own `request.json`, or else the first made-up request that runs."""
    if model not in _found:
        _found[model] = model.sample or _find_by_trial(model)
    return _found[model]


def _find_by_trial(model: ServedModel) -> dict[str, Any] | None:
    for size in _SIZES_TO_TRY:
        try:
            document = _made_up(model.inputs, size)
            feeds, fetch = model.arguments(request.from_document(document))
            model.interpreter.submit(feeds, fetch, _TRIAL_SECONDS).result()
        except plait.PlaitError:
            continue
        return document
    return None


def _made_up(specs: Sequence[plait.TensorSpec], size: int) -> dict[str, Any]:
    """One row, with `size` for the other dynamic dims."""
    leading = {spec.shape[0] for spec in specs if spec.shape} - {None}
    inputs = []
    for spec in specs:
        if spec.dtype is None or (spec.kind == "optional" and spec.name.endswith(".lod")):
            continue
        shape = [
            dim if isinstance(dim, int) else 1 if axis == 0 or dim in leading else size
            for axis, dim in enumerate((None,) if spec.shape is None else spec.shape)
        ]
        if math.prod(shape) > _MAX_ELEMENTS:
            raise plait.MemoryLimitError(f"{spec.name!r} is too large for a sample")
        inputs.append(
            {
                "name": f"{spec.name}.0" if spec.kind == "sequence" else spec.name,
                "shape": shape,
                "datatype": DATATYPES[spec.dtype],
                "data": [_FILLERS.get(spec.dtype.kind, 0.5)] * math.prod(shape),
            }
        )
    return {"inputs": inputs}
