"""onnxruntime, set up alike for every peer."""

import os

import onnxruntime


def open_session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["PEER_THREADS"])
    return onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
