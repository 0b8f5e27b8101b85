"""KServe's own REST application. uvicorn starts it, since `ModelServer` cannot keep to loopback."""

import logging

import kserve
from engine import open_session
from kserve.model_server import app
from kserve.protocol.rest.server import RESTServer


class Model(kserve.Model):
    def __init__(self) -> None:
        super().__init__("model")
        self.session = open_session()
        self.outputs = [spec.name for spec in self.session.get_outputs()]
        self.ready = True

    async def predict(
        self, payload: kserve.InferRequest, headers: object = None
    ) -> kserve.InferResponse:
        feeds = {tensor.name: tensor.as_numpy() for tensor in payload.inputs}
        outputs = []
        for name, result in zip(self.outputs, self.session.run(None, feeds), strict=True):
            outputs.append(kserve.InferOutput(name, list(result.shape), "FP32"))
            outputs[-1].set_data_from_numpy(result, binary_data=payload.use_binary_outputs)
        return kserve.InferResponse(
            payload.id or "", self.name, outputs, use_binary_outputs=payload.use_binary_outputs
        )


server = kserve.ModelServer(enable_grpc=False, enable_latency_logging=False)
server.register_model(Model())
logging.disable(logging.INFO)
RESTServer(app, server.dataplane, server.model_repository_extension, 0).create_application()
