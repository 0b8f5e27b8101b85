"""The `model.py` of Triton's Python backend. It joins whatever Triton's batcher hands it."""

import os
import sys
from typing import Any

# The backend ignores PYTHONPATH.
sys.path[:0] = os.environ["PEER_PATH"].split(os.pathsep)

import numpy as np  # noqa: E402
import triton_python_backend_utils as backend  # noqa: E402
from engine import open_session  # noqa: E402


class TritonPythonModel:
    def initialize(self, _: dict[str, str]) -> None:
        self.session = open_session()
        self.inputs = [spec.name for spec in self.session.get_inputs()]
        self.outputs = [spec.name for spec in self.session.get_outputs()]

    def execute(self, requests: list[Any]) -> list[Any]:
        columns = [
            [backend.get_input_tensor_by_name(request, name).as_numpy() for request in requests]
            for name in self.inputs
        ]
        joined = [np.concatenate(arrays) if len(arrays) > 1 else arrays[0] for arrays in columns]
        results = self.session.run(None, dict(zip(self.inputs, joined, strict=True)))
        named = list(zip(self.outputs, results, strict=True))
        responses, end = [], 0
        for array in columns[0]:
            start, end = end, end + len(array)
            tensors = [backend.Tensor(name, result[start:end]) for name, result in named]
            responses.append(backend.InferenceResponse(tensors))
        return responses
