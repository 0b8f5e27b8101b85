"""Reads the weights. Their records have no names: they come in the order of the sorted names."""

import hashlib
import math
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from plait.errors import ModelError
from plait.formats.files import read_beside
from plait.formats.paddle import files
from plait.formats.paddle.description import Variable, dtype_of
from plait.formats.paddle.messages import TensorMessage
from plait.graph.types import Array, dtype_name, shape_text

_SAME_EXPORT = "use the graph and the weights of one export"
_PICKLE_MARK = b"\x80"


def read_weights(
    graph: Path, declared: Mapping[str, Variable]
) -> tuple[dict[str, Array], dict[Path, str]]:
    """The arrays by name, and the digest of each file that was read, relative to the graph's."""
    names = sorted(declared)
    combined = files.combined_weights_file(graph)
    contents = {combined.name: names} if combined and names else {name: [name] for name in names}
    arrays: dict[str, Array] = {}
    digests = {}
    for file, held in contents.items():
        try:
            content = read_beside(graph.parent, file)
            arrays |= _Records(content).read_all({name: declared[name] for name in held})
        except FileNotFoundError as error:
            checkpoint = graph.with_suffix(".pdparams")
            advice = "copy it from the export to the folder of the graph file"
            if checkpoint.exists():
                advice = f"{checkpoint.name} {files.IS_CHECKPOINT}"
            raise ModelError(f"its weights file {file} is missing; {advice}") from error
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ModelError(f"cannot use its weights file {file}: {cause}") from error
        digests[Path(file)] = hashlib.sha256(content).hexdigest()
    return arrays, digests


class _Records:
    def __init__(self, content: bytes) -> None:
        self._rest = memoryview(content)

    def read_all(self, declared: Mapping[str, Variable]) -> dict[str, Array]:
        if self._rest[:1] == _PICKLE_MARK:
            raise ValueError(f"it {files.IS_CHECKPOINT}")
        arrays: dict[str, Array] = {}
        for name, variable in declared.items():
            if arrays and not self._rest:
                counts = f"{len(arrays)} of the graph's {len(declared)} weights"
                raise ValueError(f"it holds only {counts}; {_SAME_EXPORT}")
            try:
                arrays[name] = self._record(name, variable)
            except EOFError:
                raise ValueError(f"it is cut short at '{name}'; copy it again") from None
            except DecodeError as error:
                raise ValueError(f"it is damaged at '{name}'; copy it again") from error
        if self._rest:
            raise ValueError(f"it holds more weights than the graph uses; {_SAME_EXPORT}")
        return arrays

    def _take(self, count: int) -> memoryview:
        if count > len(self._rest):
            raise EOFError
        taken, self._rest = self._rest[:count], self._rest[count:]
        return taken

    def _numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _record(self, name: str, variable: Variable) -> Array:
        version, levels = self._numbers("<IQ")
        if version:
            raise DecodeError
        for _ in range(levels):
            self._take(*self._numbers("<Q"))
        _, length = self._numbers("<II")
        header = TensorMessage.FromString(bytes(self._take(length)))
        dtype, shape = dtype_of(header.dtype), tuple(header.dims)
        if dtype is None or min(shape, default=0) < 0:
            raise ValueError(f"'{name}' has a type that is not supported (code {header.dtype})")
        if not _fits(shape, variable.shape or ()) or dtype != variable.dtype:
            wanted = "" if variable.dtype is None else dtype_name(variable.dtype)
            raise ValueError(
                f"it holds {dtype_name(dtype)}{shape_text(shape)} for '{name}', which the graph "
                f"declares as {wanted}{shape_text(variable.shape or ())}; {_SAME_EXPORT}"
            )
        # Records are not aligned, so this copies.
        data = self._take(math.prod(shape) * dtype.itemsize)
        return np.frombuffer(data, dtype).reshape(shape).copy()


def _fits(shape: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(dim in (extent, -1) for extent, dim in pairs)
