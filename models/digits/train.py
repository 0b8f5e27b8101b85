"""Trains the digits classifier, and writes model.onnx and request.json beside this file.

Needs scikit-learn. The data is its copy of "Optical Recognition of Handwritten Digits", made by
E. Alpaydin and C. Kaynak and kept in the UCI Machine Learning Repository.
"""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

FOLDER = Path(__file__).parent
DARKEST = 16


def to_onnx(classifier: MLPClassifier) -> onnx.ModelProto:
    weights = {
        "hidden_weight": classifier.coefs_[0] / DARKEST,  # so that the model takes raw pixels
        "hidden_bias": classifier.intercepts_[0],
        "output_weight": classifier.coefs_[1],
        "output_bias": classifier.intercepts_[1],
    }
    steps = [
        ("MatMul", ["pixels", "hidden_weight"], "hidden_product"),
        ("Add", ["hidden_product", "hidden_bias"], "hidden_sum"),
        ("Relu", ["hidden_sum"], "hidden"),
        ("MatMul", ["hidden", "output_weight"], "output_product"),
        ("Add", ["output_product", "output_bias"], "logits"),
        ("Softmax", ["logits"], "probabilities"),
    ]
    graph = helper.make_graph(
        [helper.make_node(op, inputs, [output], name=output) for op, inputs, output in steps],
        "digits",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
        [
            numpy_helper.from_array(array.astype(np.float32), name)
            for name, array in weights.items()
        ],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    train_images, test_images, train_digits, test_digits = train_test_split(
        images, digits, test_size=0.2, stratify=digits, random_state=0
    )
    classifier = MLPClassifier(hidden_layer_sizes=(128,), max_iter=1000, random_state=0)
    classifier.fit(train_images / DARKEST, train_digits)
    right = (classifier.predict(test_images / DARKEST) == test_digits).sum()
    print(f"{right} of {len(test_digits)} held-out images are read correctly")

    model = to_onnx(classifier)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, FOLDER / "model.onnx")

    seven = test_images[test_digits == 7][0].astype(int).tolist()
    tensor = {"name": "pixels", "shape": [1, 64], "datatype": "FP32", "data": seven}
    (FOLDER / "request.json").write_text(json.dumps({"inputs": [tensor]}) + "\n")


if __name__ == "__main__":
    main()
