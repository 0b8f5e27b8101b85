"""FastAPI around onnxruntime, written for speed: the raw body, orjson, and no validation."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
from engine import open_session
from fastapi import FastAPI, Request, Response

JSON_LENGTH = "inference-header-content-length"
DTYPES = {"FP32": np.float32, "INT64": np.int64}

app = FastAPI()
session = open_session()
names = [spec.name for spec in session.get_outputs()]
pool = ThreadPoolExecutor(size) if (size := int(os.environ["PEER_POOL"])) else None


@app.get("/v2/models/model/ready")
async def ready() -> Response:
    return Response()


@app.post("/v2/models/model/infer")
async def infer(request: Request) -> Response:
    body = await request.body()
    json_length = int(request.headers.get(JSON_LENGTH, len(body)))
    feeds, offset = {}, json_length
    for tensor in orjson.loads(body[:json_length])["inputs"]:
        dtype = DTYPES[tensor["datatype"]]
        if "data" in tensor:
            array = np.array(tensor["data"], dtype).reshape(tensor["shape"])
        else:
            array = np.ndarray(tensor["shape"], dtype, body, offset)
            offset += array.nbytes
        feeds[tensor["name"]] = array

    if pool:
        results = await asyncio.get_running_loop().run_in_executor(pool, session.run, None, feeds)
    else:
        results = session.run(None, feeds)

    binary, outputs = offset > json_length, []
    for name, result in zip(names, results, strict=True):
        output = {"name": name, "datatype": "FP32", "shape": result.shape}
        if binary:
            output["parameters"] = {"binary_data_size": result.nbytes}
        else:
            output["data"] = result.ravel()
        outputs.append(output)
    message = {"model_name": "model", "outputs": outputs}
    text = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
    if binary:
        return Response(b"".join([text, *results]), headers={JSON_LENGTH: str(len(text))})
    return Response(text, media_type="application/json")
