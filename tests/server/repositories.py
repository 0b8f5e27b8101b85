"""Models whose answers tell which file they came from, and ways to lay them out."""

import numpy as np

from tests.helpers import model_bytes
from tests.server.samples import data_of, tensor

ROW = tensor("x", "FP32", [1, 3], [1, 2, 3])


def times(factor):
    text = "(float[n, 3] x) => (float[n, 3] y, float[n, 3] minus) { y = Mul(x, k) minus = Neg(x) }"
    return model_bytes(text, k=np.float32(factor))


def factor_of(response):
    y = data_of(response)["y"]
    assert y == [y[0] * x for x in ROW["data"]]
    return y[0]


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def factors(server, model):
    """What each worker multiplies by."""
    replies = server.on_new_connections("POST", f"/v2/models/{model}/infer", json={"inputs": [ROW]})
    return set(map(factor_of, replies))


def entries(server, name):
    return [entry for entry in server.index() if entry["name"] == name]
