"""A program's inputs and outputs as its configuration presents them, checked against it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from plait import ModelError, Program, TensorSpec
from plait_server.config.schema import ModelConfig, Tensor
from plait_server.protocol.datatypes import DATATYPES

ANY_BATCH_SIZE = 2**31 - 1
"""The largest that Triton's clients can read."""

Specs = tuple[TensorSpec, ...]


def configured_signature(program: Program, config: ModelConfig) -> tuple[Specs, Specs]:
    """If the configuration lists any outputs, only those are served."""
    inputs = _narrowed("input", program.inputs, config.inputs)
    outputs = _narrowed("output", program.outputs, config.outputs)
    served = [spec for spec in outputs if not config.outputs or spec.name in config.outputs]
    _require_known("output", config.labels, served)
    return inputs, tuple(served)


def labels_by_output(outputs: Specs, config: ModelConfig) -> dict[str, tuple[str, ...]]:
    own = {spec.name: spec.labels for spec in outputs if spec.labels}
    for spec in outputs:
        # A heading, or a line for a background class, would shift every label without a sign.
        count, classes = len(config.labels.get(spec.name, ())), _class_count(spec)
        if classes is not None and count > classes:
            raise ModelError(f"output {spec.name!r} has {count} labels, but only {classes} classes")
    return own | {name: tuple(labels) for name, labels in config.labels.items()}


def max_batch_size(inputs: Specs, outputs: Specs, config: ModelConfig) -> int:
    """Above 0, clients take each tensor's first axis for the batch. Triton infers it alike."""
    unbatched = [spec.name for spec in (*inputs, *outputs) if not _may_be_batched(spec)]
    if config.max_batch_size is None:
        has_rows = inputs and all(spec.shape and len(spec.shape) > 1 for spec in inputs)
        return ANY_BATCH_SIZE if has_rows and not unbatched else 0
    if config.max_batch_size and unbatched:
        raise ModelError(
            f"max_batch_size is {config.max_batch_size}, but {unbatched[0]!r} has no dynamic "
            "first axis; set it to 0"
        )
    return config.max_batch_size


def _class_count(spec: TensorSpec) -> int | None:
    if spec.shape is None:
        return None
    dims = spec.shape[1:] if len(spec.shape) > 1 and _may_be_batched(spec) else spec.shape
    sizes = [dim for dim in dims if isinstance(dim, int)]
    return math.prod(sizes) if len(sizes) == len(dims) else None


def _may_be_batched(spec: TensorSpec) -> bool:
    if spec.shape is None:
        return True
    return spec.kind == "tensor" and bool(spec.shape) and not isinstance(spec.shape[0], int)


def _narrowed(role: str, specs: Specs, expected: Mapping[str, Tensor]) -> Specs:
    _require_known(role, expected, specs)
    return tuple(
        narrow(role, spec, expected[spec.name]) if spec.name in expected else spec for spec in specs
    )


def narrow(role: str, spec: TensorSpec, expected: Tensor) -> TensorSpec:
    def conflict(what: object) -> ModelError:
        return ModelError(f"{role} {spec.name!r} is configured as {what}, but it is {spec}")

    if spec.dtype is not None and expected.datatype not in (None, DATATYPES.get(spec.dtype)):
        raise conflict(expected.datatype)
    if expected.shape is None:
        return spec
    own = (None,) * len(expected.shape) if spec.shape is None else spec.shape
    pairs = list(zip(own, expected.shape, strict=False))
    if len(own) != len(expected.shape) or any(
        isinstance(dim, int) and wanted not in (-1, dim) for dim, wanted in pairs
    ):
        raise conflict(expected.shape)
    return replace(spec, shape=tuple(dim if wanted == -1 else wanted for dim, wanted in pairs))


def _require_known(role: str, names: Iterable[str], specs: Sequence[TensorSpec]) -> None:
    known = [spec.name for spec in specs]
    for name in names:
        if name not in known:
            raise ModelError(
                f"the configuration names the {role} {name!r}, "
                f"but the model's {role}s are {', '.join(map(repr, known)) or 'none'}"
            )
