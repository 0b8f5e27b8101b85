"""Models that nobody publishes as ONNX files. Each function writes one to the path given."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.zoo.oracle import onnxruntime
from tests.zoo.sources import hub_file, run_with


def resnet50(path: Path) -> None:
    weights = load_file(hub_file("timm/resnet50.a1_in1k", "model.safetensors"))
    nodes = []

    def node(op, *inputs, output=None, **attributes):
        nodes.append(helper.make_node(op, inputs, [output or f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, name, norm, stride=1):
        pad = weights[f"{name}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", conv("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            y = node("Relu", conv(x, f"{at}.conv1", f"{at}.bn1"))
            y = node("Relu", conv(y, f"{at}.conv2", f"{at}.bn2", stride))
            y = conv(y, f"{at}.conv3", f"{at}.bn3")
            if not block:
                x = conv(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = node("Relu", node("Add", x, y))
    x = node("Flatten", node("GlobalAveragePool", x))
    node("Gemm", x, "fc.weight", "fc.bias", output="logits", transB=1)

    used = {name for made in nodes for name in made.input}
    graph = helper.make_graph(
        nodes,
        "resnet50",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["n", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def distilgpt2(path: Path) -> None:
    requirements = ["torch==2.13.0", "transformers==4.46.3", "onnx"]
    run_with(requirements, Path(__file__).with_name("export_gpt2.py"), path)


def _digits_classifier(estimator, path: Path) -> None:
    x, y = load_digits(return_X_y=True)
    x = x.astype(np.float32)
    onnx.save(to_onnx(estimator.fit(x[::2], y[::2]), x[:1]), path)


def forest(path: Path) -> None:
    _digits_classifier(RandomForestClassifier(50, random_state=0), path)


def linear_pipeline(path: Path) -> None:
    steps = SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000)
    _digits_classifier(make_pipeline(*steps), path)


def optimised(source: Path, path: Path) -> None:
    """A model as onnxruntime saves it after its own fusions, which are in `com.microsoft`."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)


def quantised(source: Path, path: Path) -> None:
    """A model after onnxruntime's dynamic quantiser, which has ops of its own for some layers."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})


def fused_bert(source: Path, path: Path) -> None:
    """A model after onnxruntime's offline transformer optimiser, which fuses whole layers."""
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), opt_level=0).save_model_to_file(str(path))
