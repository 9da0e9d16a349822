"""Each core op's shape rule, on symbolic dims, against what NumPy does at random sizes."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse.shapes import dims, idioms
from dimfuse.shapes.binding import bind
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dtypes import BFLOAT16
from dimfuse.shapes.errors import InputError, ShapeError
from dimfuse.shapes.registry import map_dims, op_named, op_names
from dimfuse.shapes.signature import Argument
from dimfuse.shapes.tensor import TensorType

few = settings(max_examples=max(settings().max_examples // 8, 1))
sizes = st.sampled_from([2, 1, 3, 0])


def arrays(least_rank=0, most_rank=3, dtype=np.float32):
    def filled(shape):
        return np.asarray(np.arange(math.prod(shape)).reshape(shape) * 7 % 5).astype(dtype)

    return st.lists(sizes, min_size=least_rank, max_size=most_rank).map(filled)


def subsets(rank):
    return st.lists(st.integers(0, max(rank - 1, 0)), unique=True, max_size=rank).map(tuple)


def run(build, operands):
    """Evaluate `build` on inputs whose every axis is a dim of its own, checking each node's type."""
    builder = GraphBuilder()
    inputs = [
        builder.input(f"x{i}", TensorType(x.dtype, tuple(dims.symbol(f"x{i}_{k}") for k in range(x.ndim))))
        for i, x in enumerate(operands)
    ]
    graph = builder.finish([build(builder, *inputs)])
    bound = bind(graph, [Argument.contiguous(x.dtype, x.shape) for x in operands])
    known = dict(zip(inputs, operands, strict=True))
    for node in graph.nodes:
        attributes = map_dims(node.attributes, lambda dim: dims.evaluate(dim, bound))
        array = known[node.output] = op_named(node.op).evaluate(*map(known.get, node.inputs), **attributes)
        assert_describes(node.output.type, array, bound)
    return known[graph.outputs[0]]


def assert_describes(tensor, array, bound):
    assert (tensor.dtype, tuple(dims.evaluate(dim, bound) for dim in tensor.shape)) == (
        array.dtype,
        array.shape,
    )
    if tensor.contents is not None and array.dtype.kind in "biu":
        assert [dims.evaluate(x, bound) for x in tensor.contents.flat] == array.ravel().tolist()
    if tensor.bounds is not None and array.size:
        assert [dims.evaluate(x, bound) for x in tensor.bounds] == [array.min(), array.max()]
    for axis, step in enumerate(tensor.steps or ()):
        assert (np.diff(array.astype(object), axis=axis) == dims.evaluate(step, bound)).all()


def check(build, oracle, *operands):
    """`build` accepts exactly the operands that `oracle` does, and gives the same result."""
    try:
        with np.errstate(all="ignore"):
            expected = np.asarray(oracle(*operands))
    except (ValueError, IndexError):
        with pytest.raises((InputError, ShapeError)):
            run(build, operands)
        return
    got = run(build, operands)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol=1e-5, atol=1e-6)


def node(op, **attributes):
    return lambda builder, *operands: builder.add(op, *operands, **attributes)


def mean(x, axes, keepdims=True):
    return x.sum(axes, keepdims=keepdims) / np.float32(math.prod(x.shape[axis] for axis in axes))


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


def erf(x):
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


SAME_NAME = "abs sign exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh floor ceil trunc round"
UNARY = {
    **{name: getattr(np, name) for name in [*SAME_NAME.split(), "isnan", "isinf"]},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "neg": np.negative,
    "rsqrt": lambda x: x**-0.5,
    "erf": erf,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "gelu": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
}
BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power,
    "atan2": np.arctan2, "floordiv": np.floor_divide, "mod": np.mod, "fmod": np.fmod,
    "truncdiv": lambda a, b: np.trunc(a / b), "maximum": np.maximum, "minimum": np.minimum,
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
BITWISE = {
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "shift_left": np.left_shift, "shift_right": np.right_shift,
}  # fmt: skip
REDUCTIONS = {
    "sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min, "mean": mean,
    "logsumexp": lambda x, axes, keepdims: np.log(np.exp(x).sum(axes, keepdims=keepdims)),
    "variance": lambda x, axes, keepdims: mean((x - mean(x, axes)) ** 2, axes, keepdims),
}  # fmt: skip
NORMALIZATIONS = {
    "softmax": ({}, softmax),
    "log_softmax": ({}, lambda x, axes: np.log(softmax(x, axes))),
    "rms_norm": ({"epsilon": 0.1}, lambda x, axes: x / np.sqrt(mean(x * x, axes) + 0.1)),
    "layer_norm": (
        {"epsilon": 0.1},
        lambda x, axes: (x - mean(x, axes)) / np.sqrt(mean((x - mean(x, axes)) ** 2, axes) + 0.1),
    ),
}
TESTED_SINGLY = """not where cast narrow argmax argmin matmul reshape transpose broadcast_to slice
    concat gather constant weight from_dims iota reduce_as linear_scan
    scatter cumsum cumprod logcumsumexp argsort conv conv_transpose pool_max pool_sum
    complex real imag angle conj stop_gradient attention packed_conv depthwise_conv unfold
    top_k recurrence philox byte_matmul"""
TESTED_ELSEWHERE = "opaque int4_matmul int4_weights custom custom_kernel custom_gradient reshard reshard_like"


def test_every_core_op_is_tested():
    assert {name for name in op_names() - {*TESTED_ELSEWHERE.split()} if not op_named(name).on_host} == {
        *UNARY,
        *BINARY,
        *BITWISE,
        *REDUCTIONS,
        *NORMALIZATIONS,
        *TESTED_SINGLY.split(),
    }


@few
@given(arrays())
def test_unary(x):
    for op, oracle in UNARY.items():
        check(node(op), oracle, np.asarray(x * np.float32(0.75) - 1))
    check(node("not"), np.invert, x.astype(np.int8))
    check(node("cast", dtype=np.int16), lambda x: x.astype(np.int16), np.asarray(x * np.float32(-0.75)))
    for half in (np.float16, BFLOAT16):
        check(node("narrow", dtype=half), lambda x, half=half: x.astype(half), np.asarray(x / np.float32(3)))


@settings(max_examples=settings().max_examples // 3)
@given(arrays(), arrays())
def test_binary(a, b):
    for op, oracle in BINARY.items():
        check(node(op), oracle, np.asarray(a - np.float32(2)), b)
    for op, oracle in BITWISE.items():
        check(node(op), oracle, a.astype(np.int32), b.astype(np.int32))


@given(arrays(0, 2, bool), arrays(0, 2), arrays(0, 2))
def test_where(condition, x, y):
    check(node("where"), np.where, condition, x, y)


@given(arrays(), st.data(), st.booleans())
def test_reductions(x, data, keepdims):
    axes = data.draw(subsets(x.ndim))
    for op, oracle in REDUCTIONS.items():
        check(node(op, axes=axes, keepdims=keepdims), lambda x, f=oracle: f(x, axes, keepdims=keepdims), x)
    for op, (attributes, oracle) in NORMALIZATIONS.items():
        check(node(op, axes=axes, **attributes), lambda x, f=oracle: f(x, axes), x)
    lenient = node("max", axes=axes, allow_empty=True)
    check(lenient, lambda x: x.max(axes, initial=-np.inf), x)


@given(arrays(1), st.integers(-4, 3), st.booleans(), st.sampled_from(["argmax", "argmin"]))
def test_position_of_extreme(x, axis, keepdims, op):
    check(node(op, axis=axis, keepdims=keepdims), lambda x: getattr(np, op)(x, axis, keepdims=keepdims), x)


@given(arrays(1, 4), arrays(1, 3))
def test_matmul(a, b):
    check(idioms.matmul, np.matmul, a, b)


@given(sizes, sizes, sizes, sizes)
def test_byte_matmul(count, m, n, k):
    a, b = np.full((count, m, k), 200, np.uint8), np.arange(count * n * k, dtype=np.int8).reshape(count, n, k)
    check(node("byte_matmul"), partial(np.einsum, "bmk,bnk->bmn", dtype=np.int32), a, -b)


@given(arrays(), arrays(), st.booleans())
def test_reshape_and_broadcast_to(x, like, open_ended):
    def target(like):
        return (*like.shape, -1) if open_ended else like.shape

    check(lambda b, x, y: idioms.reshape(b, x, target(y)), lambda x, y: x.reshape(target(y)), x, like)
    stretch = lambda b, x, y: b.add("broadcast_to", x, shape=y.shape)  # noqa: E731
    check(stretch, lambda x, y: np.broadcast_to(x, y.shape), x, like)


@given(arrays(), st.data())
def test_transpose(x, data):
    permutation = data.draw(st.permutations(range(x.ndim)))
    check(node("transpose", permutation=permutation), lambda x: x.transpose(permutation), x)


@given(
    arrays(1, 1),
    arrays(2, 2),
    st.none() | st.integers(-4, 1),
    st.none() | st.integers(-4, 1),
    st.integers(-3, 3),
)
def test_slice(x, ends, first, last, step):
    """The bounds are formulas of either sign."""

    def bounds(ends):
        return [
            None if shift is None else size + shift
            for size, shift in zip(ends.shape, (first, last), strict=True)
        ]

    def build(builder, x, ends):
        return idioms.slice_axis(builder, x, 0, *bounds(ends), step)

    check(build, lambda x, ends: x[slice(*bounds(ends), step)], x, ends)


@pytest.mark.parametrize(("start", "step", "place"), [(-1, 1, -1), (2, 1, 3), (0, -1, -1)])
def test_a_slice_by_numbers_must_lie_inside(start, step, place):
    builder = GraphBuilder()
    with pytest.raises(ShapeError, match=f"element {place} lies outside axis 0"):
        builder.add("slice", builder.constant(np.ones(3)), axis=0, start=start, step=step, size=2)


@given(st.lists(arrays(1, 2), min_size=1, max_size=3), st.integers(-2, 1))
def test_concat(parts, axis):
    check(node("concat", axis=axis), lambda *parts: np.concatenate(parts, axis), *parts)


@given(arrays(1), st.lists(arrays(0, 2, np.int64), min_size=1, max_size=2))
def test_gather(x, patterns):
    def oracle(x, *indices):
        return x[tuple(np.broadcast_arrays(*indices))]

    check(node("gather", wrap=True), oracle, x, *(np.asarray(p % 3 - 1) for p in patterns))


@given(arrays(1, 1), arrays(1, 1), st.integers(-4, 2), st.sampled_from([1, -1, 2]))
def test_gather_by_a_range_is_refused_before_it_runs(x, like, start, step):
    def build(builder, x, like):
        return builder.add("gather", x, idioms.arange(builder, start, like.shape[0], step), wrap=True)

    check(build, lambda x, like: x[np.arange(start, len(like), step)], x, like)


@given(arrays())
def test_sources(x):
    check(lambda b, _: b.constant(x), lambda x: x, x)
    check(lambda b, _: b.add("weight", dtype=x.dtype, shape=x.shape, load=lambda: x), lambda x: x, x)
    check(
        lambda b, x: b.add("iota", size=x.type.size, dtype=np.int8),
        lambda x: np.arange(x.size, dtype=np.int8),
        x,
    )


@given(arrays(2, 2), st.integers(-4, 1), st.integers(-4, 1), st.sampled_from([np.int64, np.int32, np.int8]))
@settings(max_examples=settings().max_examples // 3)
def test_contents_follow_arithmetic_on_sizes(x, shift, other_shift, dtype):
    """`run` compares the formula of each element with its value."""

    def operands(builder, x):
        pairs = ([x.shape[0] + shift, -7], [x.shape[1] + other_shift, x.shape[0] + 1])
        return [builder.add("from_dims", dims=pair, shape=[2], dtype=dtype) for pair in pairs]

    def numbers(x):
        return np.array([x.shape[0] + shift, -7], dtype), np.array(
            [x.shape[1] + other_shift, len(x) + 1], dtype
        )

    for op in BINARY.keys() - {"div", "atan2", "pow", "truncdiv"}:
        check(lambda b, x, op=op: b.add(op, *operands(b, x)), lambda x, op=op: BINARY[op](*numbers(x)), x)
    for op in ("neg", "abs", "sign"):
        check(lambda b, x, op=op: b.add(op, operands(b, x)[0]), lambda x, op=op: UNARY[op](numbers(x)[0]), x)
    for op in ("sum", "prod", "max", "min"):
        reduction = lambda b, x, op=op: b.add(op, operands(b, x)[1], axes=[0])  # noqa: E731
        check(reduction, lambda x, op=op: getattr(np, op)(numbers(x)[1]).astype(dtype), x)
    quotients = [int(a / b) if b else 0 for a, b in zip(*numbers(x), strict=True)]
    check(lambda b, x: b.add("truncdiv", *operands(b, x)), lambda x: np.array(quotients, dtype), x)


def test_core_ops_never_promote():
    with pytest.raises(ShapeError, match=r"add: the operands must have one type, got float32.* and int64"):
        run(node("add"), [np.ones(2, np.float32), np.ones(2, np.int64)])
    with pytest.raises(ShapeError, match="narrow"):
        run(node("narrow", dtype=np.float16), [np.ones(2, np.float64)])


@few
@given(arrays(1), st.data())
def test_along_one_axis(x, data):
    axis = data.draw(st.integers(0, x.ndim - 1))
    check(node("cumsum", axis=axis), lambda x: x.cumsum(axis), x)
    check(node("cumprod", axis=axis), lambda x: x.cumprod(axis), x)
    check(node("logcumsumexp", axis=axis), lambda x: np.log(np.exp(x).cumsum(axis)), x)
    for sign in (1, -1):
        check(
            node("argsort", axis=axis, descending=sign < 0),
            lambda x, sign=sign: np.argsort(sign * x, axis, stable=True),
            x,
        )


@few
@given(arrays(1), st.lists(st.integers(-3, 3), max_size=4))
def test_scatter(x, places):
    def oracle(x, updates, indices):
        result = x.copy()
        for index, update in zip(indices, updates, strict=True):
            result[index] += update
        return result

    updates = np.ones((len(places), *x.shape[1:]), np.float32)
    check(node("scatter", combine="add", wrap=True), oracle, x, updates, np.array(places, np.int64))


@few
@given(*(st.integers(low, 3) for low in (0, 1, 1, 1, -1, 0)))
def test_windows(length, kernel, stride, dilation, offset, count):
    """`meets[i, j, p]` is 1 where tap `j` of window `i` lies at `p`."""
    random = np.random.default_rng(0)
    x, y, weight = (
        random.integers(-4, 4, shape).astype(np.float32)
        for shape in ((2, 2, length), (2, 3, count), (3, 2, kernel))
    )
    i, j, p = np.ogrid[:count, :kernel, :length]
    meets = (i * stride + j * dilation - offset == p).astype(np.float32)
    window = {"strides": (stride,), "dilations": (dilation,), "offsets": (offset,)}
    check(node("conv", shape=[count], **window), partial(np.einsum, "ijp,bcp,mcj->bmi", meets), x, weight)
    check(
        node("conv_transpose", shape=[length], **window),
        partial(np.einsum, "ijp,bmi,mcj->bcp", meets),
        y,
        weight,
    )
    window |= {"shape": [count]}
    check(
        node("packed_conv", **window), partial(np.einsum, "ijp,bcp,mjc->bmi", meets), x, weight.swapaxes(1, 2)
    )
    check(node("depthwise_conv", **window), partial(np.einsum, "ijp,bcp,jc->bci", meets), x, weight[0].T)
    window |= {"kernel": (kernel,)}
    check(node("unfold", **window), partial(np.einsum, "ijp,bcp->bcij", meets), x)
    check(node("pool_sum", **window), partial(np.einsum, "ijp,bcp->bci", meets), x)
    check(
        node("pool_max", **window),
        lambda x: np.where(meets.any(1), x[:, :, None], -np.inf).max(-1, initial=-np.inf),
        x,
    )
