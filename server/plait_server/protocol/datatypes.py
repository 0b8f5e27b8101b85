"""The protocol's names for element types."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from plait import InputError

type Array = NDArray[Any]
type DType = np.dtype[Any]

TEXT: DType = np.dtype(object)

DTYPES: dict[str, DType] = {
    "BOOL": np.dtype(np.bool_),
    "UINT8": np.dtype(np.uint8),
    "UINT16": np.dtype(np.uint16),
    "UINT32": np.dtype(np.uint32),
    "UINT64": np.dtype(np.uint64),
    "INT8": np.dtype(np.int8),
    "INT16": np.dtype(np.int16),
    "INT32": np.dtype(np.int32),
    "INT64": np.dtype(np.int64),
    "FP16": np.dtype(np.float16),
    "FP32": np.dtype(np.float32),
    "FP64": np.dtype(np.float64),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "BYTES": TEXT,
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}


def dtype_of(datatype: str) -> DType:
    if datatype not in DTYPES:
        raise InputError(f"unknown datatype {datatype!r:.40}; use one of {', '.join(DTYPES)}")
    return DTYPES[datatype]


def datatype_of(name: str, dtype: DType) -> str:
    if dtype not in DATATYPES:
        raise InputError(f"{name!r} is {dtype}, for which the V2 protocol has no datatype")
    return DATATYPES[dtype]
