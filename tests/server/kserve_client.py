"""Asks a server through KServe's own client, and prints what came back. Arguments: URL, pixels."""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def ask(url, pixels):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        health = [
            await client.is_server_live(url),
            await client.is_server_ready(url),
            await client.is_model_ready(url, "digits"),
            await client.is_model_ready(url, "absent"),
        ]
        answers = []
        for binary in (False, True):
            tensor = InferInput("pixels", list(pixels.shape), "FP32")
            tensor.set_data_from_numpy(pixels, binary_data=binary)
            request = InferRequest("digits", [tensor], parameters={"binary_data_output": binary})
            reply = await client.infer(url, request, model_name="digits")
            answers.append(reply.outputs[0].as_numpy().tolist())
    return {"health": health, "answers": answers}


print(json.dumps(asyncio.run(ask(sys.argv[1], np.array(json.loads(sys.argv[2]), np.float32)))))
