"""The operators of `ai.onnx.ml`."""

from functools import partial

import numpy as np
import pytest
from onnx import numpy_helper

from plait.errors import InputError, ModelError
from tests.ops.nn_oracle import ML, Case, f32, floats

Classical = partial(Case, domain=ML, opset=3)

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ"]
ROWS = np.random.default_rng(0).choice(f32([-1, 0, 1, 2, np.nan]), (60, 3))


def trees(prefix, targets, count=6, positive=False):
    """Full trees of depth 3, whose thresholds the rows often meet exactly."""
    random = np.random.default_rng(count)
    nodes = [(tree, node) for tree in range(count) for node in range(15)]
    votes = [(tree, node, target) for tree, node in nodes if node >= 7 for target in targets]
    weights = random.random(len(votes)) / count if positive else random.normal(size=len(votes))
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_modes": [str(random.choice(MODES)) if node < 7 else "LEAF" for _, node in nodes],
        "nodes_featureids": random.integers(0, 3, len(nodes)).tolist(),
        "nodes_values": f32(random.integers(0, 2, len(nodes))).tolist(),
        "nodes_truenodeids": [(2 * node + 1) * (node < 7) for _, node in nodes],
        "nodes_falsenodeids": [(2 * node + 2) * (node < 7) for _, node in nodes],
        "nodes_missing_value_tracks_true": random.integers(0, 2, len(nodes)).tolist(),
        f"{prefix}_treeids": [vote[0] for vote in votes],
        f"{prefix}_nodeids": [vote[1] for vote in votes],
        f"{prefix}_ids": [vote[2] for vote in votes],
        f"{prefix}_weights": weights.tolist(),
    }


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(aggregate):
    options = {"n_targets": 3, "base_values": [1.0, 2.0, 3.0], "aggregate_function": aggregate}
    Classical("TreeEnsembleRegressor", ROWS, **trees("target", range(3)), **options).check()


@pytest.mark.parametrize("post_transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_tree_classifier(post_transform):
    options = {"classlabels_strings": ["a", "b", "c"], "post_transform": post_transform}
    Classical(
        "TreeEnsembleClassifier", ROWS, outputs=2, **trees("class", range(3)), **options
    ).check()


@pytest.mark.parametrize(
    ("positive", "options"),
    [(True, {}), (False, {}), (False, {"post_transform": "LOGISTIC", "base_values": [0.4]})],
    ids=["forest", "margins", "boosted"],
)
def test_binary_tree_classifier_with_one_score(positive, options):
    forest = trees("class", [0], positive=positive)
    options = {"classlabels_int64s": [0, 1], "outputs": 2, **options}
    Classical("TreeEnsembleClassifier", ROWS, **forest, **options).check()


def test_tree_ensemble_with_sets():
    tensors = {
        "nodes_modes": np.array([6, 0, 6], np.uint8),
        "nodes_splits": f32([0, 0.5, 0]),
        "membership_values": f32([-1, 2, np.nan, 1, np.nan]),
        "leaf_weights": f32([1, 2, 3, 4]),
    }
    lists = {
        "tree_roots": [0],
        "nodes_featureids": [0, 1, 2],
        "nodes_truenodeids": [1, 0, 2],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 3],
        "nodes_falseleafs": [0, 1, 1],
        "leaf_targetids": [0, 1, 0, 1],
    }
    tensors = {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    Classical("TreeEnsemble", ROWS, opset=5, n_targets=2, **tensors, **lists).check()


def test_too_few_features_are_named():
    case = Classical("TreeEnsembleRegressor", ROWS[:, :2], n_targets=1, **trees("target", [0]))
    assert "read 3 features, but the input is [60, 2]" in case.failed_guards()[0]


def test_a_tree_with_a_cycle_does_not_run_forever():
    forest = trees("target", [0], count=1)
    forest["nodes_truenodeids"][1:3] = forest["nodes_falsenodeids"][1:3] = [2, 1]
    with pytest.raises(InputError, match="cycle"):
        Classical("TreeEnsembleRegressor", ROWS, n_targets=1, **forest).run()


@pytest.mark.parametrize("post_transform", ["NONE", "SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize("x", [floats(9, 4), floats(4), np.arange(8).reshape(2, 4)])
def test_linear_models(x, post_transform):
    model = {"coefficients": floats(12).tolist(), "intercepts": [0.1, 0.2, -0.3]}
    options = {"classlabels_ints": [7, 3, 5], "post_transform": post_transform, "outputs": 2}
    Classical("LinearClassifier", x, **model, **options).check()
    Classical("LinearRegressor", f32(x), **model, targets=3).check()


def test_an_unsupported_transform_is_refused_by_name():
    with pytest.raises(ModelError, match="PROBIT"):
        Classical(
            "LinearRegressor", floats(2, 1), coefficients=[1.0], post_transform="PROBIT"
        ).load()


def test_preprocessing():
    x = np.nan_to_num(ROWS)
    Classical("Scaler", x, offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]).check()
    Classical("Binarizer", x, threshold=1.0).check()
    imputed = {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}
    Classical("Imputer", ROWS, **imputed).check()
    Classical(
        "Imputer", x.astype(np.int64), imputed_value_int64s=[7], replaced_value_int64=2
    ).check()
    Classical("ArrayFeatureExtractor", x, np.array([[2], [0]])).check()
    Classical("ArrayFeatureExtractor", x[0], np.array([2, 0])).check()


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm):
    Classical("Normalizer", np.nan_to_num(ROWS), norm=norm).check()


def test_encoders():
    words = np.array([["pear", "fig"], ["plum", "pear"]], object)
    Classical("OneHotEncoder", words, cats_strings=["pear", "fig"]).check()
    Classical("OneHotEncoder", f32([[4], [9], [2]]), cats_int64s=[9, 4]).check()
    Classical("LabelEncoder", words, keys_strings=["pear", "fig"], values_int64s=[5, 6]).check()
    table = {"keys_floats": [2.0, np.nan], "values_strings": ["two", "none"]}
    Classical("LabelEncoder", ROWS, **table, default_string="other", opset=4).check()


def test_an_unknown_category_is_named():
    with pytest.raises(InputError, match="'plum' is not a known category"):
        Classical("OneHotEncoder", np.array(["plum"], object), cats_strings=["fig"], zeros=0).run()


def test_zip_map_is_a_matrix_with_labelled_columns():
    case = Classical("ZipMap", floats(4, 2), classlabels_strings=["ham", "spam"])
    case.check()
    (spec,) = case.load().outputs
    assert (str(spec), spec.labels) == ("float32[?, 2]", ("ham", "spam"))


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 4])
def test_support_vector_machines(kernel, classes):
    x, count, pairs = floats(30, 3), 3 * classes, classes * (classes - 1) // 2
    machine = partial(
        Classical,
        kernel_type=kernel,
        kernel_params=[0.3, 0.5, 3.0],
        support_vectors=floats(count * 3).tolist(),
    )
    regressor = {"coefficients": floats(count).tolist(), "n_supports": count, "rho": [0.2]}
    machine("SVMRegressor", x, **regressor).check()
    machine("SVMRegressor", x, **regressor, one_class=1).check()
    rho, slopes, offsets = floats(3, pairs).tolist()
    classifier = {
        "classlabels_strings": list("abcd")[:classes],
        "coefficients": floats((classes - 1) * count).tolist(),
        "vectors_per_class": [2, 4, 3, 3][:classes],
        "rho": rho,
        "outputs": 2,
    }
    machine("SVMClassifier", x, **classifier).check()
    machine("SVMClassifier", x, **classifier, prob_a=slopes, prob_b=offsets).check()
