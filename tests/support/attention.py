"""Attention in NumPy at float64, as an oracle, and the core op in a traced function."""

import ml_dtypes
import numpy as np

from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.scalars import plain_dims
from dimfuse.shapes.ops.attention import Zeros
from dimfuse.shapes.scoring import Scores, repeated_heads
from support.kernels import placed


def normal(*shape, dtype=np.float32, seed=0, skip=0):
    return placed(np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype), skip)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def traced(q, k, v, mask=None, *, scale=None, cap=0, zeros=Zeros.NONE, earliest=None, latest=None):
    q.builder.context.require_equal(k.value.shape[-3], v.value.shape[-3], what="the numbers of heads")
    k, v = (repeated_heads(q.builder, x.value, q.value.shape[-3]) for x in (k, v))
    scores = Scores(q.builder, q.value, k)
    scores.scale(scale)
    scores.cap(cap)
    if mask is not None:
        scores.mask(mask.value)
    return Tensor(q.builder, scores.attend(v, zeros, plain_dims(earliest), plain_dims(latest)))


def exact(q, k, v, mask=None, *, scale=None, cap=0, zeros=Zeros.NONE, earliest=None, latest=None):
    """The result, and the same for the magnitudes of the values, which is the scale of its errors."""
    q, k, v = (x.astype(np.float64).repeat(q.shape[-3] // x.shape[-3], -3) for x in (q, k, v))
    with np.errstate(all="ignore"):
        scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
        scores = cap * np.tanh(scores / cap) if cap else scores
        if mask is not None:
            scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(np.float64))
        everywhere = np.ones(scores.shape[-2:], bool)
        if earliest is not None:
            scores = np.where(np.triu(everywhere, earliest), scores, -np.inf)
        if latest is not None:
            scores = np.where(np.tril(everywhere, latest), scores, -np.inf)
        weights = softmax(scores)
        if zeros is not Zeros.NONE:
            weights[np.isneginf(scores).all(-1)] = 0
        if zeros is Zeros.UNDEFINED:
            weights[np.isnan(weights)] = 0
        return weights @ v, weights @ np.abs(v)


def assert_attends(got, want, magnitude):
    """Each weight, and the result, may be rounded to the result's type."""
    limits = ml_dtypes.finfo(got.dtype)
    error = 1e-12 if got.dtype == np.float64 else 1e-5 + float(limits.eps)
    got, finite = got.astype(np.float64), np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    np.testing.assert_array_less(
        np.abs(got[finite] - want[finite]), error * magnitude[finite] + float(limits.smallest_subnormal)
    )
