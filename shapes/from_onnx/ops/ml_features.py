"""The ops of ai.onnx.ml that prepare features."""

import math
from collections.abc import Sequence
from typing import Any

from onnx import TensorProto

from ... import dims, idioms
from ...dtypes import FLOAT32, FLOAT64, INT64, STRING
from ...graph import Value
from ..call import Call
from ..registry import translates

ML = "ai.onnx.ml"


@translates("ArrayFeatureExtractor", domain=ML, since=1)
def extract_features(node: Call, x: Value, indices: Value) -> Value:
    """A vector counts as one row."""
    node.require_rank(x, "the input", 1, math.inf)
    node.require_filled(indices.type.size, x.shape[-1], what="the indices and the features")
    rows = idioms.unsqueeze(node.builder, x, [0]) if x.rank == 1 else x
    return idioms.take(
        node.builder, rows, node.emit("reshape", indices, shape=[indices.type.size]), -1, wrap=False
    )


@translates("Binarizer", domain=ML, since=1)
def binarize(node: Call, x: Value, *, threshold: float = 0) -> Value:
    return node.cast(node.emit("gt", x if x.dtype.kind == "f" else node.cast(x, FLOAT64), threshold), x.dtype)


@translates("Scaler", domain=ML, since=1)
def rescale(node: Call, x: Value, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Value:
    """``(x - offset) * scale``, with one pair of numbers or one for each feature."""
    axis = min(len(node.require_rank(x, "the input", 1, math.inf)), 2) - 1
    y = x if x.dtype == FLOAT64 else node.cast(x, FLOAT32)
    for op, numbers in (("sub", offset), ("mul", scale)):
        if len(numbers) != 1:
            node.ctx.require_equal(
                x.shape[axis], len(numbers), what="the numbers of features and of coefficients"
            )
        y = node.emit(op, y, node.builder.constant(numbers, y.dtype))
    return node.cast(y, FLOAT32)


@translates("Normalizer", domain=ML, since=1)
def normalize(node: Call, x: Value, *, norm: str = "MAX") -> Value:
    node.require_rank(x, "the input", 1, 2)
    node.choice(norm, "the norm", "MAX", "L1", "L2")
    return node.opaque(FLOAT32, x.shape)


@translates("Imputer", domain=ML, since=1)
def impute(node: Call, x: Value, **replacements: Any) -> Value:
    node.require_rank(x, "the input", 1, math.inf)
    return node.like(x)


@translates("FeatureVectorizer", domain=ML, since=1)
def join_features(node: Call, *parts: Value, inputdimensions: Sequence[int] = ()) -> Value:
    """Each part is cut or padded to its stated width."""
    if len(inputdimensions) != len(parts):
        raise node.ctx.error(f"{len(parts)} inputs cannot take {len(inputdimensions)} widths")
    first, *others = (samples_of(node, part, math.inf)[0] for part in parts)
    for rows in others:
        node.ctx.require_equal(first, rows, what="the numbers of rows")
    return node.opaque(FLOAT32, [first, sum(inputdimensions)])


def samples_of(node: Call, x: Value, most_rank: float = 2) -> tuple[dims.Dim, dims.Dim]:
    """The numbers of samples and of features. A vector is one sample."""
    shape = node.require_rank(x, "the input", 1, most_rank)
    return (dims.ONE, shape[0]) if x.rank == 1 else (shape[0], dims.mul(*shape[1:]))


@translates("OneHotEncoder", domain=ML, since=1)
def encode_one_hot(
    node: Call,
    x: Value,
    *,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[bytes] = (),
    zeros: int = 1,
) -> Value:
    return node.opaque(FLOAT32, [*x.shape, len(cats_int64s or cats_strings)])


@translates("CategoryMapper", "LabelEncoder", domain=ML, since=1)
def swap_names_and_numbers(node: Call, x: Value, **table: Any) -> Value:
    return node.opaque(INT64 if x.dtype == STRING else STRING, x.shape)


@translates("LabelEncoder", domain=ML, since=2)
def encode_labels(node: Call, x: Value, *, values_tensor: TensorProto | None = None, **table: Any) -> Value:
    listed = {"values_floats": FLOAT32, "values_int64s": INT64, "values_strings": STRING}
    found = [dtype for name, dtype in listed.items() if name in table]
    if values_tensor is not None:
        found.append(node.dtype(values_tensor.data_type))
    if len(found) != 1:
        raise node.ctx.error(f"there must be one list of values, got {len(found)}")
    return node.opaque(found[0], x.shape)
