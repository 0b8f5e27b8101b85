"""Trains the iris classifier, and writes its Paddle export and request.json beside this file.

Needs paddlepaddle 3 and scikit-learn, whose copy of R. A. Fisher's iris measurements is the data.
"""

import json
from pathlib import Path

import paddle
from paddle import nn
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

FOLDER = Path(__file__).parent
STEPS = 200
VIRGINICA = 2


def main() -> None:
    flowers, species = load_iris(return_X_y=True)
    train_flowers, test_flowers, train_species, test_species = train_test_split(
        flowers.astype("float32"), species, test_size=0.2, stratify=species, random_state=0
    )
    paddle.seed(0)
    scorer = nn.Sequential(nn.BatchNorm1D(4), nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 3))
    optimiser = paddle.optimizer.Adam(0.01, parameters=scorer.parameters(), weight_decay=1e-3)
    inputs, labels = paddle.to_tensor(train_flowers), paddle.to_tensor(train_species)
    for _ in range(STEPS):
        nn.functional.cross_entropy(scorer(inputs), labels).backward()
        optimiser.step()
        optimiser.clear_grad()

    classifier = nn.Sequential(scorer, nn.Softmax())
    classifier.eval()
    right = (classifier(paddle.to_tensor(test_flowers)).numpy().argmax(1) == test_species).sum()
    print(f"{right} of {len(test_species)} held-out flowers are named correctly")

    spec = paddle.static.InputSpec([None, 4], "float32", "measurements")
    paddle.jit.save(classifier, str(FOLDER / "model"), [spec])
    (FOLDER / "model.pdiparams.info").unlink(missing_ok=True)  # Only training reads it.

    flower = [round(length, 1) for length in test_flowers[test_species == VIRGINICA][0].tolist()]
    tensor = {"name": "measurements", "shape": [1, 4], "datatype": "FP32", "data": flower}
    (FOLDER / "request.json").write_text(json.dumps({"inputs": [tensor]}) + "\n")


if __name__ == "__main__":
    main()
