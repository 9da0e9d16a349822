"""Ops on text. They have shape rules only."""

from collections.abc import Sequence
from typing import Any

from ... import dims
from ...dtypes import BOOL, FLOAT32, INT64
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("StringConcat")
def concatenate(node: Call, a: Value, b: Value) -> Value:
    return node.opaque(a.dtype, node.ctx.broadcast(a.shape, b.shape))


@translates("RegexFullMatch")
def full_match(node: Call, x: Value, *, pattern: str = "") -> Value:
    return node.opaque(BOOL, x.shape)


@translates("StringSplit")
def split(node: Call, x: Value, *, delimiter: str = "", maxsplit: int | None = None) -> list[Value]:
    most = 0 if x.type.size == 0 else None if maxsplit is None or maxsplit < 0 else maxsplit + 1
    return [
        node.opaque(x.dtype, [*x.shape, node.ctx.data_size("parts", high=most)]),
        node.opaque(INT64, x.shape),
    ]


@translates("StringNormalizer")
def normalize(node: Call, x: Value, *, stopwords: Sequence[bytes] = (), **casing: Any) -> Value:
    """If no word is left, the result holds one empty string."""
    *rows, words = node.require_rank(x, "the input", 1, 2)
    node.require_shape(x, "the input", [*[1] * len(rows), None])
    node.require_filled(words, what="the input")
    return node.opaque(
        x.dtype, [*rows, node.ctx.data_size("words", low=1, high=words) if stopwords else words]
    )


@translates("TfIdfVectorizer")
def count_ngrams(node: Call, x: Value, *, ngram_indexes: Sequence[int], **vocabulary: Any) -> Value:
    rows = node.require_rank(x, "the input", 0, 2)[:-1]
    node.require_filled(*rows, what="the batch")
    return node.opaque(FLOAT32, [*rows, dims.as_dim(max(ngram_indexes, default=-1) + 1)])
