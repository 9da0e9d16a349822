"""The classifiers and regressors of ai.onnx.ml. They have shape rules only."""

from collections.abc import Sequence
from typing import Any

from ... import dims
from ...dims import Dim
from ...dtypes import FLOAT32, INT64, STRING
from ...graph import Value
from ..call import Call
from ..registry import translates
from .ml_features import ML, samples_of


def _classified(node: Call, samples: Dim, scores: int, names: Sequence[bytes]) -> list[Value]:
    """A label for each sample, and its scores."""
    return [node.opaque(STRING if names else INT64, [samples]), node.opaque(FLOAT32, [samples, scores])]


def _linear_samples(node: Call, x: Value, coefficients: Sequence[float], outputs: int) -> Dim:
    samples, features = samples_of(node, x)
    node.ctx.require(
        dims.le(dims.mul(features, outputs), len(coefficients)), "each feature needs its coefficients"
    )
    return samples


@translates("LinearRegressor", domain=ML, since=1)
def linear_regressor(
    node: Call, x: Value, *, coefficients: Sequence[float] = (), targets: int = 1, **model: Any
) -> Value:
    return node.opaque(FLOAT32, [_linear_samples(node, x, coefficients, targets), targets])


@translates("LinearClassifier", domain=ML, since=1)
def linear_classifier(
    node: Call,
    x: Value,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[bytes] = (),
    **model: Any,
) -> list[Value]:
    """One decision between two labels gives a score for each."""
    labels = len(classlabels_strings or classlabels_ints)
    decisions = len(intercepts) or labels
    samples = _linear_samples(node, x, coefficients, decisions)
    return _classified(node, samples, 2 if (decisions, labels) == (1, 2) else decisions, classlabels_strings)


def _svm_samples(node: Call, x: Value, stored: Sequence[float], rows: int) -> Dim:
    samples, features = samples_of(node, x)
    node.ctx.require_equal(
        features, len(stored) // max(rows, 1), what="the features of the input and the model"
    )
    return samples


@translates("SVMRegressor", domain=ML, since=1)
def svm_regressor(
    node: Call,
    x: Value,
    *,
    coefficients: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    n_supports: int = 0,
    **model: Any,
) -> Value:
    return node.opaque(
        FLOAT32, [_svm_samples(node, x, support_vectors if n_supports else coefficients, n_supports), 1]
    )


@translates("SVMClassifier", domain=ML, since=1)
def svm_classifier(
    node: Call,
    x: Value,
    *,
    coefficients: Sequence[float] = (),
    support_vectors: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
    prob_a: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[bytes] = (),
    **model: Any,
) -> list[Value]:
    """Support vectors without probabilities give a score for each pair of classes."""
    classes, vectors = max(len(classlabels_strings or classlabels_ints), 1), sum(vectors_per_class)
    samples = _svm_samples(node, x, support_vectors if vectors else coefficients, vectors or classes)
    pairwise = vectors and not prob_a
    return _classified(
        node, samples, max(classes * (classes - 1) // 2, 2) if pairwise else classes, classlabels_strings
    )


def _tree_samples(node: Call, x: Value, tested: Sequence[int]) -> Dim:
    samples, features = samples_of(node, x)
    node.ctx.require(
        dims.gt(features, max(tested, default=0)), "the input must have every feature that a tree tests"
    )
    return samples


def _branching(features: Sequence[int], modes: Sequence[bytes]) -> list[int]:
    return [feature for feature, mode in zip(features, modes, strict=False) if mode != b"LEAF"]


@translates("TreeEnsemble", domain=ML, since=5)
def tree_ensemble(
    node: Call,
    x: Value,
    *,
    nodes_featureids: Sequence[int],
    leaf_targetids: Sequence[int],
    n_targets: int = 0,
    **model: Any,
) -> Value:
    return node.opaque(
        x.dtype, [_tree_samples(node, x, nodes_featureids), n_targets or max(leaf_targetids, default=0) + 1]
    )


@translates("TreeEnsembleRegressor", domain=ML, since=1)
def tree_regressor(
    node: Call,
    x: Value,
    *,
    nodes_featureids: Sequence[int] = (),
    nodes_modes: Sequence[bytes] = (),
    target_ids: Sequence[int] = (),
    n_targets: int = 0,
    **model: Any,
) -> Value:
    samples = _tree_samples(node, x, _branching(nodes_featureids, nodes_modes))
    return node.opaque(FLOAT32, [samples, n_targets or max(target_ids, default=0) + 1])


@translates("TreeEnsembleClassifier", domain=ML, since=1)
def tree_classifier(
    node: Call,
    x: Value,
    *,
    nodes_featureids: Sequence[int] = (),
    nodes_modes: Sequence[bytes] = (),
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[bytes] = (),
    **model: Any,
) -> list[Value]:
    samples = _tree_samples(node, x, _branching(nodes_featureids, nodes_modes))
    return _classified(node, samples, len(classlabels_strings or classlabels_int64s), classlabels_strings)
