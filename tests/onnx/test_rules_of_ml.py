"""The ops of ai.onnx.ml, at random attributes and sizes."""

import numpy as np
from onnx import numpy_helper

from support.onnx_verdicts import drawn

ML = {version: {"domain": ("ai.onnx.ml", version)} for version in range(1, 6)}
TREE = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [2, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.0] * 3,
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


def samples(draw, ranks=(2, 2, 1, 3)):
    """Mostly of three features."""
    return draw.floats([*draw.sizes(draw(*ranks) - 1), draw(3, 3, 2, 4)])


def labels(draw, count, numbers="classlabels_ints"):
    return draw({numbers: list(range(count))}, {"classlabels_strings": list("abcde"[:count])})


@drawn()
def test_features(draw):
    x, count = samples(draw), draw(1, 3)
    draw.check("ArrayFeatureExtractor", x, draw.whole(draw.sizes(draw(1, 2)), 0, 1), **ML[1])
    draw.check("Binarizer", x, threshold=0.5, **ML[1])
    draw.check("Imputer", x, imputed_value_floats=[1.0] * count, **ML[1])
    draw.check("Normalizer", x, norm=draw("L1", "L2", "MAX"), **ML[1])
    draw.check("Scaler", samples(draw, (1, 2)), scale=[2.0] * count, offset=[1.0] * count, **ML[1])
    if x.size:  # onnxruntime may abort on an empty batch.
        draw.check("FeatureVectorizer", x, x, inputdimensions=[3, count], **ML[1])


@drawn()
def test_categories(draw):
    numbers = draw.whole(draw.sizes(draw(1, 2)), 0, 1)
    x = draw(lambda: numbers, lambda: np.array(["a", "b"], object)[numbers])()
    keys = ("strings", ["a", "b"]) if x.dtype == object else ("int64s", [0, 1])
    values = draw(("strings", ["c", "d"]), ("int64s", [2, 3]), ("floats", [2.0, 3.0]))
    draw.check("CategoryMapper", x, cats_strings=["a", "b"], cats_int64s=[0, 1], **ML[1])
    draw.check("LabelEncoder", x, classes_strings=["a", "b"], **ML[1])
    draw.check(
        "LabelEncoder", x, **{f"keys_{keys[0]}": keys[1], f"values_{values[0]}": values[1]}, **ML[draw(2, 4)]
    )
    draw.check("OneHotEncoder", x, **{f"cats_{keys[0]}": keys[1]}, **ML[1])


@drawn()
def test_linear_models(draw):
    x, count = samples(draw), draw(1, 2, 3)
    model = {"coefficients": [1.0] * 3 * count, "intercepts": [0.0] * count, **ML[1]}
    draw.check("LinearRegressor", x, targets=count, **model)
    draw.check("LinearClassifier", x, outputs=2, **labels(draw, max(count, 2)), **model)


@drawn(0.4)
def test_support_vector_machines(draw):
    x, classes = samples(draw), draw(2, 3, 4)
    pairs, kernel = classes * (classes - 1) // 2, {"kernel_params": [1.0] * 3, **ML[1]}
    regressor = draw(
        {"coefficients": [1.0] * 3},
        {"coefficients": [1.0] * 2, "n_supports": 2, "support_vectors": [1.0] * 6},
    )
    draw.check("SVMRegressor", x, rho=[0.0], **regressor, **kernel)
    vectors = {
        "coefficients": [1.0] * classes * (classes - 1),
        "vectors_per_class": [1] * classes,
        "support_vectors": [1.0] * 3 * classes,
        "rho": [0.0] * pairs,
    }
    linear = {"coefficients": [1.0] * 3 * classes, "rho": [0.0]}
    classifier = draw(vectors, vectors | {"prob_a": [1.0] * pairs, "prob_b": [1.0] * pairs}, linear)
    draw.check("SVMClassifier", x, outputs=2, **labels(draw, classes), **classifier, **kernel)


@drawn()
def test_trees(draw):
    x, count, domain = samples(draw, (2,)), draw(2, 3), ML[draw(1, 3)]
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, draw(0, count - 1)], "weights": [0.25, 0.75]}
    targets, classes = ({f"{kind}_{name}": x for name, x in leaves.items()} for kind in ("target", "class"))
    draw.check("TreeEnsembleRegressor", x, n_targets=count, **TREE, **targets, **domain)
    names = labels(draw, count, "classlabels_int64s")
    draw.check("TreeEnsembleClassifier", x, outputs=2, **names, **TREE, **classes, **domain)
    tensors = {
        "nodes_modes": np.uint8([0]),
        "nodes_splits": np.float32([0]),
        "leaf_weights": np.float32([1, 2]),
    }
    branches = {
        "nodes_trueleafs": [1],
        "nodes_falseleafs": [1],
        "nodes_truenodeids": [0],
        "nodes_falsenodeids": [1],
    }
    ensemble = {name: numpy_helper.from_array(array) for name, array in tensors.items()} | branches | ML[5]
    draw.check(
        "TreeEnsemble",
        x,
        n_targets=count,
        tree_roots=[0],
        nodes_featureids=[2],
        leaf_targetids=[0, 0],
        **ensemble,
    )
