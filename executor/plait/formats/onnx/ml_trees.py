"""The three tree ensembles of `ai.onnx.ml`, each laid out as a `Forest`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plait.formats.onnx.draft import Draft
from plait.formats.onnx.ml import ML, as_rows, best_label, both_classes, categories, transformed
from plait.formats.onnx.translation import translation
from plait.graph.ir import Value
from plait.graph.types import FLOAT32, INT64, Array
from plait.ops.ml.trees import ABOVE, BELOW, EQUAL, MEMBER, MISSING

_TRUE_WHEN = {
    "BRANCH_LEQ": (BELOW, EQUAL),
    "BRANCH_LT": (BELOW,),
    "BRANCH_GTE": (EQUAL, ABOVE),
    "BRANCH_GT": (ABOVE,),
    "BRANCH_EQ": (EQUAL,),
    "BRANCH_NEQ": (BELOW, ABOVE),
    "BRANCH_MEMBER": (MEMBER,),
}
_MODES = tuple(_TRUE_WHEN)
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_POST_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
"""These three are in the order in which `TreeEnsemble` numbers them."""


def _routes(modes: Array, if_true: Array, if_false: Array, missing_is_true: Array) -> Array:
    relations = np.arange(MEMBER + 1)
    truth = np.array([np.isin(relations, when) for when in _TRUE_WHEN.values()])[modes]
    truth[:, MISSING] = missing_is_true if len(missing_is_true) else False
    return np.where(truth, if_true[:, None], if_false[:, None])


def _votes(shape: tuple[int, int], leaves: Array, targets: Array, weights: Array) -> Array:
    if not len(targets) or not 0 <= targets.min() <= targets.max() < shape[1]:
        raise ValueError(f"its leaves must vote for targets from 0 to {shape[1] - 1}")
    votes = np.full(shape, np.nan)
    votes[leaves, targets] = 0
    np.add.at(votes, (leaves, targets), weights)
    return votes


def _forest(node: Draft, x: Value, aggregate: str, **tables: Array) -> Value:
    """The scores, in float64, which holds every threshold and feature exactly."""
    if aggregate not in _AGGREGATES:
        raise ValueError(f"aggregate_function '{aggregate}' is not known")
    features, steps = tables["features"], np.append(tables["routes"], tables["roots"])
    if not len(features) == len(tables["thresholds"]) == len(tables["routes"]):
        raise ValueError("its lists of nodes differ in length")
    if (
        (features < 0).any()
        or (steps >= len(features)).any()
        or (~steps >= len(tables["leaves"])).any()
    ):
        raise ValueError("it refers to a feature, node or leaf that does not exist")
    rows = as_rows(node, node.emit("Cast", x, to=np.dtype(np.float64)))
    return node.emit("Forest", rows, aggregate=aggregate, **tables)


def _reals(given: Mapping[str, Any], name: str) -> Array:
    return np.array(given.get(f"{name}_as_tensor", given.get(name, ())), np.float64).ravel()


def _listed_scores(
    node: Draft, x: Value, given: Mapping[str, Any], prefix: str, targets: Array, width: int
) -> Value:
    """For the older two, which list splits and leaves together, each by its tree and id."""

    def keys(trees: str, ids: str) -> Array:
        return (np.array(given[trees], INT64) << 32) + np.array(given[ids], INT64)

    own = keys("nodes_treeids", "nodes_nodeids")
    order = np.argsort(own)

    def find(wanted: Array) -> Array:
        found = order[np.searchsorted(own[order], wanted, side="right") - 1]
        if (own[found] != wanted).any():
            raise ValueError("it refers to a node that does not exist")
        return found

    names, modes = np.unique(given["nodes_modes"], return_inverse=True)
    if unknown := set(names.tolist()) - {"LEAF", *_MODES[:-1]}:
        raise ValueError(f"node modes {sorted(unknown)} are not known")
    split = names[modes] != "LEAF"
    modes = np.array([_MODES.index(name) if name in _MODES else 0 for name in names])[modes]
    place = np.where(split, split.cumsum() - 1, ~((~split).cumsum() - 1))
    children = [
        find(keys("nodes_treeids", f"nodes_{side}nodeids")[split]) for side in ("true", "false")
    ]
    tops = np.setdiff1d(np.arange(len(own)), children)
    roots = tops[np.unique(own[tops] >> 32, return_index=True)[1]]
    if len(roots) != len(set(given["nodes_treeids"])):
        raise ValueError("a tree has a cycle")
    missing = np.array(given.get("nodes_missing_value_tracks_true") or [0] * len(own))
    voters = place[find(keys(f"{prefix}_treeids", f"{prefix}_nodeids"))]
    # Some converters also give weights to splits, where no row ever ends.
    counted, weights = voters < 0, _reals(given, f"{prefix}_weights")
    shape = (int((~split).sum()), width)
    scores = _forest(
        node,
        x,
        given.get("aggregate_function", "SUM"),
        roots=place[roots],
        features=np.array(given["nodes_featureids"], INT64)[split],
        thresholds=_reals(given, "nodes_values")[split],
        routes=_routes(modes[split], place[children[0]], place[children[1]], missing[split]),
        members=np.empty((0, 2)),
        leaves=_votes(shape, ~voters[counted], targets[counted], weights[counted]),
    )
    base = _reals(given, "base_values")
    if len(base) > width and len(set(base)) > 1:
        raise ValueError(f"{len(base)} base values for {width} scores are not supported")
    scores = node.emit("Add", scores, Value.of(base[:width])) if len(base) else scores
    return node.emit("Cast", scores, to=FLOAT32)


@translation(ML, "TreeEnsembleRegressor")
def _regressor(
    node: Draft, x: Value, *, n_targets: int = 1, post_transform: str = "NONE", **given: Any
) -> Value:
    scores = _listed_scores(node, x, given, "target", np.array(given["target_ids"]), n_targets)
    return transformed(node, scores, post_transform)


@translation(ML, "TreeEnsembleClassifier")
def _classifier(
    node: Draft,
    x: Value,
    *,
    class_ids: Sequence[int],
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **given: Any,
) -> list[Value]:
    labels = categories(classlabels_strings, classlabels_int64s)
    if labels.size == 2 and len(set(class_ids)) == 1:
        # One score serves both classes: the second's probability, or else its margin.
        score = _listed_scores(node, x, given, "class", np.zeros(len(class_ids), INT64), 1)
        probable = post_transform == "NONE" and (_reals(given, "class_weights") >= 0).all()
        scores = both_classes(node, score, 1 if probable else 0)
    else:
        scores = _listed_scores(node, x, given, "class", np.array(class_ids), int(labels.size))
    return [best_label(node, scores, labels), transformed(node, scores, post_transform)]


@translation(ML, "TreeEnsemble")
def _ensemble(
    node: Draft,
    x: Value,
    *,
    n_targets: int,
    aggregate_function: int = 1,
    post_transform: int = 0,
    **given: Any,
) -> Value:
    def children(side: str) -> Array:
        ids = np.array(given[f"nodes_{side}nodeids"], INT64)
        return np.where(given[f"nodes_{side}leafs"], ~ids, ids)

    modes, targets = given["nodes_modes"].ravel(), np.array(given["leaf_targetids"])
    # The sets follow the order of their splits, and a NaN ends each.
    values = _reals(given, "membership_values")
    listed = ~np.isnan(values)
    owners = np.flatnonzero(modes == _MODES.index("BRANCH_MEMBER"))[(~listed).cumsum()[listed]]
    missing = np.array(given.get("nodes_missing_value_tracks_true", ()))
    shape, weights = (len(targets), n_targets), _reals(given, "leaf_weights")
    scores = _forest(
        node,
        x,
        _AGGREGATES[aggregate_function],
        roots=np.array(given["tree_roots"], INT64),
        features=np.array(given["nodes_featureids"], INT64),
        thresholds=_reals(given, "nodes_splits"),
        routes=_routes(modes, children("true"), children("false"), missing),
        members=np.column_stack([owners, values[listed]]),
        leaves=_votes(shape, np.arange(len(targets)), targets, weights),
    )
    return transformed(node, node.emit("CastLike", scores, x), _POST_TRANSFORMS[post_transform])
