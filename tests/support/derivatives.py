"""An oracle for derivatives: the forward graph of a function, run op by op in torch, and torch's autograd."""

import math

import numpy as np
import pytest

import dimfuse
from dimfuse.runtime.arrays import describe
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.from_numpy import trace
from dimfuse.shapes.registry import map_dims, op_named

torch = pytest.importorskip("torch")
F = torch.nn.functional


def _over(function):
    """torch takes no axes to mean all of them, and some of its ops take only one."""

    def reduce(x, axes, keepdims, allow_empty=False, **attributes):
        rest = [k for k in range(x.ndim) if k not in axes]
        lines = x.permute([*rest, *axes]).reshape(
            *(x.shape[k] for k in rest), math.prod(x.shape[k] for k in axes)
        )
        shape = [1 if k in axes else size for k, size in enumerate(x.shape) if keepdims or k not in axes]
        return function(lines, -1, **attributes).reshape(shape)

    return reduce


_mean, _logsumexp = _over(torch.mean), _over(torch.logsumexp)


def _rms_norm(x, axes, epsilon):
    return x * torch.rsqrt(_mean(x * x, axes, True) + epsilon)


_SAME_NAME = """neg abs sign exp expm1 erf log log1p log2 log10 sqrt rsqrt sin cos tan asin acos atan sinh
    cosh tanh asinh acosh atanh floor ceil trunc round add sub mul div pow atan2 fmod maximum minimum where
    sigmoid matmul"""
OPS = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    **{name: getattr(torch, name) for name in ("complex", "real", "imag", "angle")},
    "conj": torch.conj_physical,
    "stop_gradient": torch.detach,
    "mod": torch.remainder,
    "floordiv": lambda a, b: torch.floor(a / b),
    "truncdiv": lambda a, b: torch.trunc(a / b),
    "cast": lambda x, dtype: x.to(getattr(torch, dtype.name)),
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, permutation: x.permute(permutation),
    "broadcast_to": lambda x, shape: x.expand(shape),
    "reduce_as": lambda x, shape: x.sum_to_size(shape),
    "slice": lambda x, axis, start, step, size: x.index_select(axis, start + step * torch.arange(size)),
    "concat": lambda *parts, axis: torch.cat(parts, axis),
    "gather": lambda x, *indices, wrap: x[tuple(index.long() for index in indices)],
    "sum": _over(torch.sum),
    "prod": _over(torch.prod),
    "max": _over(torch.amax),
    "min": _over(torch.amin),
    "mean": _mean,
    "variance": _over(torch.var),
    "logsumexp": _logsumexp,
    "softmax": lambda x, axes: (x - _logsumexp(x, axes, True)).exp(),
    "log_softmax": lambda x, axes: x - _logsumexp(x, axes, True),
    "rms_norm": _rms_norm,
    "layer_norm": lambda x, axes, epsilon: _rms_norm(x - _mean(x, axes, True), axes, epsilon),
    "gelu": lambda x, approximate: F.gelu(x, approximate="tanh" if approximate else "none"),
    "cumsum": lambda x, axis: x.cumsum(axis),
    "cumprod": lambda x, axis: x.cumprod(axis),
    "logcumsumexp": lambda x, axis: x.logcumsumexp(axis),
}


def graph_of(function, arrays):
    names = [f"x{k}" for k in range(len(arrays))]
    return trace(lambda inputs: _listed(function(*inputs)), list(map(describe, arrays)), names, None)


def in_torch(function):
    """`function` on torch tensors. What no gradient flows through is left to NumPy."""

    def run(*tensors):
        arrays = [x.detach().numpy() for x in tensors]
        graph = graph_of(function, arrays)
        sizes = bind(graph, list(map(describe, arrays)))
        found = dict(zip(graph.inputs, tensors, strict=True))
        for node in graph.nodes:
            operands = [found[x] for x in node.inputs]
            attributes = map_dims(node.attributes, lambda dim: dims.evaluate(dim, sizes))
            if node.output.dtype.kind in "fc" and any(x.requires_grad for x in operands):
                found[node.output] = OPS[node.op](*operands, **attributes)
            else:
                result = op_named(node.op).evaluate(*(x.detach().numpy() for x in operands), **attributes)
                found[node.output] = torch.tensor(result.copy())
        return [found[x] for x in graph.outputs]

    return run


def _listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def _is_inexact(x):
    return x.dtype.is_floating_point or x.dtype.is_complex if torch.is_tensor(x) else x.dtype.kind in "fc"


def _measure(xp, values):
    """A real scalar that weighs every element in its own way, and has a second derivative."""
    total = 0.0
    for k, x in enumerate(filter(_is_inexact, values)):
        count = math.prod(x.shape)
        place = torch.arange(count, dtype=torch.float64) if xp is torch else dimfuse.ops.arange(count)
        weighted = x * xp.cos(place + k).reshape(x.shape) + x * x * 0.125
        total = total + (weighted.real if "complex" in str(x.dtype) else weighted).sum()
    return total


def derivatives(function, orders=2, device="cpu"):
    """A compiled function that gives the gradient of a measure of `function`, that of a measure of it, ..."""

    def higher(lower):
        def gradient(*arrays):
            places = [k for k, x in enumerate(arrays) if _is_inexact(x)]
            return dimfuse.grad(lambda *xs: _measure(np, _listed(lower(*xs))), places)(*arrays)

        return gradient

    gradients = [function := higher(function) for _ in range(orders)]
    return dimfuse.jit(lambda *arrays: [gradient(*arrays) for gradient in gradients], device=device)


def assert_agree(found, reference, *arrays, tolerance=1e-9):
    """`found` is what `derivatives` gave, and `reference` is the function in torch."""
    tensors = [torch.tensor(x.copy(), requires_grad=_is_inexact(x)) for x in arrays]
    variables = [x for x in tensors if x.requires_grad]
    expected = _listed(reference(*tensors))
    for order, gradients in enumerate(found, start=1):
        total = _measure(torch, expected) + sum(0 * x.real.sum() for x in variables)
        expected = torch.autograd.grad(total, variables, create_graph=True)
        for k, (got, want) in enumerate(zip(gradients, expected, strict=True)):
            want = want.detach().resolve_conj().numpy()
            bound, label = tolerance * max(np.abs(want).max(initial=0), 1), f"order {order}, argument {k}"
            np.testing.assert_allclose(
                got, want, rtol=0, atol=bound, equal_nan=False, err_msg=label, strict=True
            )


def check(function, *arrays, reference=None, orders=2, device="cpu"):
    found = derivatives(function, orders, device)(*arrays)
    assert_agree(found, reference or in_torch(function), *arrays)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)
