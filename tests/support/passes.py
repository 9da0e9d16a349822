"""What the tests of passes share."""

import math

import numpy as np

from dimfuse import jit, ops, rewrite


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def itself(pattern, **options):
    """A pass that changes no result unless it matches something that is not its pattern."""
    return rewrite(pattern, pattern, **options)


def report_of(function, one_pass, *arrays, tolerance=1e-5):
    """Applies the pass, and compares the results with those of NumPy."""
    compiled = jit(function, device="cpu", passes=[one_pass])
    got, wanted = compiled(*arrays), function(*arrays)
    for ours, theirs in zip(*((x if isinstance(x, tuple) else (x,)) for x in (got, wanted)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)
    (report,) = compiled._preview(arrays, {}).graph.passes  # As in `explain`, which would lower it too.
    return report


def swish(x):
    return x / (1 + np.exp(-x))


def gelu(x):
    return 0.5 * x * (1 + ops.erf(x / math.sqrt(2)))


def gelu_tanh(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def layer_norm(x, gain, bias, epsilon):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon) * gain + bias


def rms_norm(x, gain, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * gain


def activated_product(x, w, b):
    return ops.gelu(x @ w.T + b)


def rotated(x):
    half = x.shape[-1] // 2
    return np.concatenate([-x[..., half:], x[..., :half]], -1)


def added_and_normalised(x, update, epsilon):
    total = x + update
    return total, ops.rms_norm(total, epsilon=epsilon)


def weighted(scores, values):
    return ops.softmax(scores) @ values
