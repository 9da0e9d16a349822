"""The ops that rearrange, at random sizes: we refuse what onnxruntime refuses, and agree on the rest."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.onnx_models import Computed, Fixed, assert_agrees, ints

quick = settings(max_examples=max(settings().max_examples // 2, 1))
sizes = st.sampled_from([2, 3, 1, 4, 6, 0])
filled_sizes = st.sampled_from([2, 3, 1, 4])
forms = st.sampled_from([ints, Computed])


def counted(shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def arrays(least_rank=1, most_rank=3, sizes=sizes):
    return st.lists(sizes, min_size=least_rank, max_size=most_rank).map(counted)


def axes_of(x):
    return st.integers(-x.ndim, x.ndim - 1)


def vectors(elements, length):
    return st.lists(elements, min_size=length, max_size=length)


def check(op, *operands, **options):
    assert_agrees(op, *operands, may_fail=True, **options)


@quick
@given(arrays(), st.data(), st.integers(0, 1))
def test_reshape(x, data, allowzero):
    shuffled = data.draw(st.permutations([*x.shape, 1]))
    target = [data.draw(st.sampled_from([size, size, size, -1, 0, 2])) for size in shuffled]
    check("Reshape", x, data.draw(forms)(target), allowzero=allowzero)


@quick
@given(arrays(), st.data())
def test_flatten_and_transpose(x, data):
    check("Flatten", x, axis=data.draw(st.integers(-x.ndim, x.ndim)))
    check("Transpose", x, perm=data.draw(st.none() | st.permutations(range(x.ndim))))


@quick
@given(arrays(), st.data())
def test_squeeze_and_unsqueeze(x, data):
    axes = data.draw(st.lists(axes_of(x), min_size=1, max_size=2))
    check("Squeeze", x, ints(axes))
    check("Unsqueeze", x, ints(axes))


@quick
@given(arrays(), st.lists(st.integers(0, 3), max_size=3), forms)
def test_expand(x, target, form):
    check("Expand", x, form(target))


@quick
@given(arrays(), st.data())
def test_tile(x, data):
    check("Tile", x, data.draw(forms)(data.draw(vectors(st.integers(-1, 3), x.ndim))))


@quick
@given(arrays(4, 4, st.sampled_from([4, 2, 8, 1, 0])), st.integers(1, 2), st.sampled_from(["DCR", "CRD"]))
def test_blocks(x, blocksize, mode):
    check("DepthToSpace", x, blocksize=blocksize, mode=mode)
    check("SpaceToDepth", x, blocksize=blocksize)


@quick
@given(arrays(sizes=filled_sizes), st.data())
def test_concat(x, data):
    axis, shape = data.draw(axes_of(x)), list(x.shape)
    changed = data.draw(st.just(axis) | axes_of(x))
    # onnxruntime does not compare the other axes of an empty part.
    shape[changed] = data.draw(sizes if changed == axis else filled_sizes)
    check("Concat", x, -counted(shape), x, axis=axis)


@quick
@given(arrays(), st.data(), st.integers(1, 4))
def test_split(x, data, parts):
    axis = data.draw(axes_of(x))
    check("Split", x, axis=axis, num_outputs=parts, outputs=parts)
    check("Split", x, axis=axis, outputs=parts, opset=13)
    first = data.draw(st.integers(0, 4))
    listed = [first, x.shape[axis] - first + data.draw(st.sampled_from([0, 0, 1]))]
    check("Split", x, data.draw(forms)(listed), axis=axis, outputs=2)


@quick
@given(
    arrays(most_rank=2, sizes=filled_sizes),
    st.data(),
    st.sampled_from(["constant", "edge", "reflect", "wrap"]),
)
def test_pad(x, data, mode):
    widths = st.integers(-1, 3)
    pads, axis = data.draw(forms)(data.draw(vectors(widths, 2))), ints([data.draw(axes_of(x))])
    check("Pad", x, pads, Fixed(np.float32(-1)), axis, mode=mode)
    check("Pad", x, ints(data.draw(vectors(widths, 2 * x.ndim))), mode=mode)


@settings(max_examples=2 * settings().max_examples)
@given(arrays(most_rank=2), st.data(), st.sampled_from([1, -1, 2, -2, 3, 0, 2**63 - 1]))
def test_slice(x, data, step):
    near = st.builds(lambda form, bound: form([bound]), forms, st.integers(-8, 8))
    far = st.sampled_from([2**63 - 1, -(2**63), -(2**63) + 1, 2**31 - 1, -(2**31), 10**9]).map(
        lambda n: ints([n])
    )
    start, end = data.draw(near | far), data.draw(near | far)
    check("Slice", x, start, end, ints([data.draw(axes_of(x))]), ints([step]))


@quick
@given(arrays(), arrays(0, 2), st.data(), st.sampled_from([np.asarray, Fixed]))
def test_gather(x, pattern, data, form):
    indices = (pattern % 3 + data.draw(st.integers(-3, 1))).astype(np.int64)
    check("Gather", x, form(indices), axis=data.draw(axes_of(x)))


@quick
@given(arrays(sizes=filled_sizes), st.data())
def test_gather_elements(x, data):
    shape = [data.draw(st.integers(1, size + 1)) for size in x.shape]
    check("GatherElements", x, (counted(shape) % 2 - 1).astype(np.int64), axis=data.draw(axes_of(x)))


@quick
@given(arrays(2, 4, filled_sizes), st.integers(0, 1), st.data())
def test_gather_nd(x, batch_dims, data):
    depth = data.draw(st.integers(1, x.ndim - batch_dims))
    shape = [*x.shape[:batch_dims], *data.draw(st.lists(sizes, max_size=2)), depth]
    check("GatherND", x, Fixed((counted(shape) % 3 - 1).astype(np.int64)), batch_dims=batch_dims)


@quick
@given(forms, st.integers(-6, 6), forms, st.integers(-6, 6), forms, st.integers(-3, 3))
def test_range(first_form, first, last_form, last, step_form, step):
    check("Range", first_form(first), last_form(last), step_form(step))


@quick
@given(arrays(0), arrays(0))
def test_broadcast(a, b):
    check("Sub", a, b)
