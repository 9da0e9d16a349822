"""`jit` itself: what is traced when, what may be passed, and what is refused."""

import collections
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dimfuse
from dimfuse import ops
from support.programs import assert_same

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def counted(function):
    """`function` under `jit`, and a list that grows with each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(None)
        return function(*args, **kwargs)

    return dimfuse.jit(traced, device="cpu"), traces


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def test_one_trace_serves_every_size_and_layout():
    compiled, traces = counted(softmax)
    for x in X[:1, :1], X, X.T, X[:0], X[::-1, ::2]:
        assert_same(compiled(x), softmax(x))
    assert len(traces) == 1


def test_a_new_rank_or_type_is_traced_again():
    compiled, traces = counted(softmax)
    for x in [X, X[0], X.astype(np.float64)] * 2:
        assert_same(compiled(x), softmax(x))
    assert len(traces) == 3


def test_static_arguments_are_told_apart_by_value_type_and_name():
    def function(x, a=0, b=0):
        return (x > 3) + a, x - b

    compiled, traces = counted(function)
    for args, kwargs in [((1,), {}), ((True,), {}), ((2,), {}), ((), {"a": 1}), ((), {"b": 1})] * 3:
        assert_same(compiled(X, *args, **kwargs), function(X, *args, **kwargs))
    assert len(traces) == 5


def test_keywords_come_in_any_order():
    compiled = dimfuse.jit(lambda a, b: a - b, device="cpu")
    for _ in range(2):
        assert_same(compiled(a=X, b=X[0]), X - X[0])
        assert_same(compiled(b=X, a=X[0]), X[0] - X)


def test_floats_are_inputs():
    compiled, traces = counted(lambda x, scale: x * (scale + 1) ** 2)
    for scale in 0.5, -3.0, math.inf:
        assert_same(compiled(X + 1, scale), (X + 1) * (scale + 1) ** 2)
    assert len(traces) == 1


@pytest.mark.parametrize("scales", [(0.1, np.float64(0.1)), (np.array(0.1), 0.1)])
def test_a_float_and_a_numpy_scalar_promote_differently(scales):
    compiled, traces = counted(lambda x, scale: x * scale)
    for scale in scales * 2:
        assert_same(compiled(X, scale), X * scale)
    assert len(traces) == 2


def test_a_float_whose_value_is_needed_becomes_static():
    def function(x, angle, scale):
        return x * scale * math.cos(angle) if angle > 0 else x * scale

    compiled, traces = counted(function)
    for angle, scale in (1.0, 2.0), (-1.0, 3.0), (1.0, 4.0), (-1.0, 5.0):
        assert_same(compiled(X, angle, scale), function(X, angle, scale))
    assert len(traces) == 3  # One to find that out, and one for each angle.


def test_an_array_may_come_where_a_static_float_was():
    compiled = dimfuse.jit(lambda x, k: x * (math.cos(k) if np.ndim(k) == 0 else k), device="cpu")
    assert_same(compiled(X, 0.0), X)
    assert_same(compiled(X, X), X * X)


def test_a_branch_on_sizes_is_guarded():
    def function(x):
        return x.sum(0) if x.shape[0] > x.shape[1] else x.sum(1)

    compiled, traces = counted(function)
    for x in X, X.T, X[:2], X[:, :1]:
        assert_same(compiled(x), function(x))
    assert len(traces) == 2


def test_a_size_used_as_an_int_warns_and_is_guarded():
    compiled = dimfuse.jit(lambda x: sum(x[k] for k in range(x.shape[0])), device="cpu")
    for x in X, X[:2]:
        with pytest.warns(UserWarning, match=r"x\.shape\[0\] is used as a plain int") as caught:
            assert_same(compiled(x), x.sum(0))
        assert caught[0].filename == __file__


def test_arguments_and_results_nest():
    pair = collections.namedtuple("pair", "low high")

    @dimfuse.jit(device="cpu")
    def function(params, xs):
        return {"range": pair(xs[0].min(), xs[1].max() * params["scale"]), "name": params["name"]}

    for scale in 2.0, 3.0:
        got = function({"scale": scale, "name": "n"}, [X, X + 1])
        assert got == {"range": pair(0, 12 * scale), "name": "n"}
        assert isinstance(got["range"], pair)


def test_results_never_alias_arguments_or_each_other():
    first, second = dimfuse.jit(lambda x: (x, x), device="cpu")(X)
    assert not any(np.shares_memory(a, b) for a, b in ((first, X), (second, X), (first, second)))


def test_jitted_functions_and_methods_nest():
    inner = dimfuse.jit(softmax, device="cpu")

    class Layer:
        @dimfuse.jit(device="cpu")
        def forward(self, x):
            return inner(x * 2, axis=0)

    inner(X, axis=0)
    assert_same(Layer().forward(X), softmax(X * 2, 0))
    assert len(dimfuse.explain(Layer().forward, X).kernels) >= 1


def test_threads_share_one_trace():
    compiled, traces = counted(softmax)
    inputs = [np.ones((2, n), np.float32) for n in range(1, 17)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(compiled, inputs)), [softmax(x) for x in inputs])
    assert len(traces) == 1


def test_torch_tensors_come_back_as_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).bfloat16()
    assert torch.equal(dimfuse.jit(lambda x: x * 2, device="cpu")(x), x * 2)


def test_ops_match_their_formulas():
    def library(x):
        return ops.softmax(x, 0), ops.log_softmax(x), ops.logsumexp(x), ops.rms_norm(x), ops.layer_norm(x)

    def elementwise(x):
        return ops.sigmoid(x), ops.rsqrt(x), ops.erf(x), ops.gelu(x)

    x = X.astype(np.float64) / 4 + 0.5
    centred, erf = x - x.mean(-1, keepdims=True), np.vectorize(math.erf)
    formulas = {
        library: (
            softmax(x, 0),
            np.log(softmax(x)),
            np.log(np.exp(x).sum(-1)),
            x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6),
            centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
        ),
        elementwise: (1 / (1 + np.exp(-x)), x**-0.5, erf(x), x * (1 + erf(x / math.sqrt(2))) / 2),
    }
    for function, want in formulas.items():
        assert_same(function(x), want)
        assert_same(dimfuse.jit(function, device="cpu")(x), want)


def test_explain_and_cuda_source_need_no_gpu():
    x = np.zeros((64, 1024), np.float32)
    (kernel,) = dimfuse.explain(softmax, x).kernels
    assert kernel.bytes_moved == 2 * x.nbytes
    assert kernel.name in dimfuse.jit(softmax).cuda_source(x)


def test_a_broken_constraint_names_the_sizes_and_the_line():
    compiled = dimfuse.jit(lambda a, b: a @ b, device="cpu")
    compiled(X, X.T)
    with pytest.raises(dimfuse.InputError, match=r"matmul .*test_jit\.py:\d+.*a\.shape\[1\] = 4"):
        compiled(X, X)


def written_through_a_view(x):
    y = x + 1
    flat = y.reshape(-1)
    y += 1
    return flat


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (np.asarray, dimfuse.TraceError, "has no values yet"),
        (lambda x: x if x.sum() > 0 else -x, dimfuse.TraceError, "use np.where"),
        (lambda x: x.__iadd__(1), dimfuse.TraceError, "cannot write to its argument"),
        (lambda x: np.zeros((3, 4)).__iadd__(x), dimfuse.TraceError, "cannot be written to a NumPy array"),
        (written_through_a_view, dimfuse.TraceError, "shares memory"),
        (lambda x: x[x.sum() > 0], dimfuse.UnsupportedError, "indexing by a 0-d mask"),
        (lambda x: np.median(x), dimfuse.UnsupportedError, r"cannot trace median \(.*test_jit\.py"),
        (lambda x: x.tobytes(), dimfuse.UnsupportedError, r"cannot trace .*tobytes"),
        (lambda x: x.astype("M8[s]"), dimfuse.UnsupportedError, "datetime64"),
    ],
)
def test_what_cannot_be_traced_is_refused(function, error, message):
    with pytest.raises(error, match=message):
        dimfuse.jit(function, device="cpu")(X)


def test_a_static_argument_must_be_hashable():
    with pytest.raises(dimfuse.TraceError, match="must be hashable"):
        dimfuse.jit(lambda x, names: x, device="cpu")(X, {"a"})


def test_a_value_kept_from_another_trace_is_refused():
    kept = []
    dimfuse.jit(lambda x: kept.append(x) or x, device="cpu")(X)
    with pytest.raises(dimfuse.TraceError, match="another trace"):
        dimfuse.jit(lambda x: x + kept[0], device="cpu")(X)
