"""How a program's inputs and outputs appear in a protocol that has only tensors.

A sequence `xs` travels as the tensors `xs.0`, `xs.1` and so on. An empty optional is left out.
"""

from collections.abc import Collection, Iterable
from typing import Any

from plait import InputError, Program, TensorSpec
from plait_server.protocol.datatypes import Array, datatype_of
from plait_server.protocol.schemas import TensorMetadata


def metadata_of(spec: TensorSpec) -> TensorMetadata:
    parameters: dict[str, Any] = {"labels": spec.labels} if spec.labels else {}
    if spec.kind != "tensor":
        parameters["kind"] = spec.kind
    shape = (None,) if spec.shape is None else spec.shape
    return TensorMetadata(
        name=spec.name,
        datatype="INVALID" if spec.dtype is None else datatype_of(spec.name, spec.dtype),
        shape=[dim if isinstance(dim, int) else -1 for dim in shape],
        parameters=parameters or None,
    )


def feeds_from(tensors: dict[str, Array], program: Program) -> dict[str, Any]:
    feeds: dict[str, Any] = dict(tensors)
    for spec in program.inputs:
        if spec.kind == "optional":
            feeds.setdefault(spec.name, None)
        elif spec.kind == "sequence":
            if spec.name in feeds:
                raise InputError(
                    f"input {spec.name!r} is a sequence: "
                    f"send its tensors as '{spec.name}.0', '{spec.name}.1' and so on"
                )
            items = feeds[spec.name] = []
            while (name := f"{spec.name}.{len(items)}") in feeds:
                items.append(feeds.pop(name))
    return feeds


def tensors_of(name: str, value: Any) -> list[tuple[str, Array]]:
    if isinstance(value, list):
        return [(f"{name}.{index}", item) for index, item in enumerate(value)]
    return [] if value is None else [(name, value)]


def require_declared(role: str, names: Iterable[str], declared: Collection[str]) -> None:
    """The message is the same for an inner value and for a name that the graph lacks."""
    for name in names:
        if name not in declared:
            known = ", ".join(map(repr, declared)) or "none"
            raise InputError(f"unknown {role} {name!r:.200}; the model's {role}s are {known}")
