"""Decodes tensors, attributes and declared types."""

import hashlib
import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from onnx import AttributeProto, SparseTensorProto, TensorProto, TypeProto, numpy_helper

from plait.errors import ModelError
from plait.formats.files import read_beside
from plait.graph.program import TensorSpec
from plait.graph.types import STRING, Array, DType


def element_dtype(code: int) -> DType:
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise ValueError(f"{code} is not a known element type") from None


def tensor_spec(name: str, declared: TypeProto) -> TensorSpec:
    kind: Literal["tensor", "sequence", "optional"] = "tensor"
    if declared.HasField("optional_type"):
        kind, declared = "optional", declared.optional_type.elem_type
    if declared.HasField("sequence_type"):
        kind = "sequence" if kind == "tensor" else kind
        declared = declared.sequence_type.elem_type
    tensor = declared.tensor_type
    dtype = element_dtype(tensor.elem_type) if tensor.elem_type else None
    shape = tuple(map(_declared_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
    return TensorSpec(name, dtype, shape, kind)


def _declared_dim(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in ("", "?", "-1") else dim.dim_param


class Tensors:
    """Decodes the tensors of one model, reading each of its external data files once."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._files: dict[Path, bytes] = {}

    @property
    def file_digests(self) -> dict[Path, str]:
        return {path: hashlib.sha256(data).hexdigest() for path, data in self._files.items()}

    def dense(self, tensor: TensorProto) -> Array:
        try:
            if any(dim < 0 for dim in tensor.dims):
                raise ValueError(f"its shape is {list(tensor.dims)}")
            if element_dtype(tensor.data_type) == STRING:
                texts = [text.decode() for text in tensor.string_data]
                return np.array(texts, STRING).reshape(tensor.dims)
            external = tensor.data_location == TensorProto.EXTERNAL
            array = self._external(tensor) if external else numpy_helper.to_array(tensor)
        except (ValueError, TypeError) as error:
            raise ModelError(f"tensor '{tensor.name}' cannot be read: {error}") from error
        return np.require(array, requirements=["C", "A"])

    def sparse(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        shape = tuple(tensor.dims)
        array = np.full(shape, "" if values.dtype == STRING else 0, values.dtype)
        array[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, shape)] = values
        return array

    def attribute(self, attribute: AttributeProto) -> Any:
        value = self._decoded(onnx.helper.get_attribute_value(attribute))
        return element_dtype(value) if attribute.name == "dtype" else value

    def _decoded(self, item: object) -> Any:
        match item:
            case bytes():
                return item.decode()
            case list():
                return tuple(map(self._decoded, item))
            case TensorProto():
                return self.dense(item)
            case SparseTensorProto():
                return self.sparse(item)
        return item

    def _external(self, tensor: TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        content = memoryview(self._file(location))
        start = int(entries.get("offset", 0))
        stop = start + int(entries["length"]) if "length" in entries else len(content)
        if not 0 <= start <= stop <= len(content):
            raise ValueError(
                f"it takes bytes {start} to {stop} of '{location}', which has {len(content)}"
            )
        dtype = element_dtype(tensor.data_type)
        if dtype.itemsize > 1 or dtype.kind in "iub":
            array = np.frombuffer(content[start:stop], dtype, math.prod(tensor.dims))
            return array.reshape(tensor.dims)
        # The narrowest types are packed several to a byte.
        raw = bytes(content[start:stop])
        return numpy_helper.to_array(
            TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw)
        )

    def _file(self, location: str) -> bytes:
        relative = Path(location)
        if relative not in self._files:
            if self._folder is None:
                raise ValueError(f"its data is in '{location}', so load the model by its path")
            try:
                self._files[relative] = read_beside(self._folder, location)
            except OSError as error:
                raise ValueError(f"data file '{location}': {error.strerror}") from error
            except ValueError as error:
                raise ValueError(f"data file '{location}': {error}") from error
        return self._files[relative]
