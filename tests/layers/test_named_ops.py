"""Paddle's ops in `dimfuse.ops`: values and gradients against torch and NumPy in float64."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse import jit, ops
from support.kernels import assert_agrees

torch = pytest.importorskip("torch")
F = torch.nn.functional

few = settings(max_examples=12)
seeds = st.integers(0, 999).map(np.random.default_rng)


def shapes(least_rank=0, least_size=0):
    return st.lists(st.integers(least_size, 4), min_size=least_rank, max_size=3).map(tuple)


def same(got, want):
    want = want.detach().numpy() if isinstance(want, torch.Tensor) else np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-13)


def check(ours, theirs, *arrays, by=(0,), orders=1):
    """The value, and derivatives of its weighted sum. Each further order is of the gradient of the first."""
    tensors = [torch.tensor(x, requires_grad=k in by) for k, x in enumerate(arrays)]
    want = theirs(*tensors)
    same(ours(*arrays), want)
    for _ in range(orders):
        weights = np.asarray(np.random.default_rng(0).normal(size=want.shape))
        gradient = dimfuse.grad(lambda *xs, f=ours, w=weights: (f(*xs) * w).sum(), by)
        wanted = torch.autograd.grad(want, [tensors[k] for k in by], torch.tensor(weights), create_graph=True)
        for pair in zip(jit(gradient, device="cpu")(*arrays), wanted, strict=True):
            same(*pair)
        ours, want = (lambda *xs, f=gradient: f(*xs)[0]), wanted[0]


@few
@given(shapes(1, 1), st.integers(-3, 2), seeds, st.booleans())
def test_cross_entropy_with_hard_labels(shape, axis, rng, use_softmax):
    axis %= len(shape)
    x = rng.normal(size=shape) * 50 if use_softmax else rng.random(shape)
    label = rng.integers(-1, shape[axis], (*shape[:axis], 1, *shape[axis + 1 :]))

    def theirs(x, label):
        logs = x.log_softmax(axis) if use_softmax else x.log()
        return torch.where(label == -1, 0, -logs.gather(axis, label.clamp(0)))

    def ours(x, label):
        return ops.cross_entropy_with_softmax(x, label, False, use_softmax, -1, axis - len(shape))

    check(lambda *arrays: ours(*arrays)[1], theirs, x, label)
    same(ours(x, label)[0], torch.tensor(x).softmax(axis) if use_softmax else x)


@pytest.mark.parametrize("use_softmax", [True, False])
def test_cross_entropy_with_soft_labels(use_softmax):
    check(
        lambda x, label: ops.cross_entropy_with_softmax(x, label, True, use_softmax, axis=1)[1],
        lambda x, label: -(label * (x.log_softmax(1) if use_softmax else x.log())).sum(1, keepdim=True),
        *np.random.default_rng(0).random((2, 2, 5, 3)),
        by=(0, 1),
        orders=2,
    )


def test_masked_classes_and_ignored_rows_give_no_nan():
    x = np.array([[0, -np.inf, 1], [-np.inf, -np.inf, np.nan]])
    kept = torch.tensor([0.0, 1], dtype=torch.float64).softmax(0).numpy()
    for rows, label, soft in (x, np.array([[2], [-100]]), False), (x[:1], np.array([[0.0, 0, 1]]), True):
        loss = dimfuse.value_and_grad(lambda *a, soft=soft: ops.cross_entropy_with_softmax(*a, soft)[1].sum())
        value, slope = jit(loss, device="cpu")(rows, label)
        same(value, -np.log(kept[1]))
        same(slope, np.array([[kept[0], 0, kept[1] - 1], [0, 0, 0]])[: len(rows)])


def test_bce_loss_inside_and_at_its_clamps():
    edges = np.array([0, 1e-300, 1e-20, 1e-13, 1e-9, 0.3, 1 - 1e-14, 1])
    p, label = (np.array(x) for x in np.broadcast_arrays(edges, np.array([[0], [0.25], [1]])))
    value, slope = jit(dimfuse.value_and_grad(lambda *a: ops.bce_loss(*a).sum()), device="cpu")(p, label)
    same(value, F.binary_cross_entropy(torch.tensor(p), torch.tensor(label), reduction="sum"))
    same(slope, (p - label) / np.maximum(p * (1 - p), 1e-12))
    inside = np.random.default_rng(0).random((2, 3, 4))
    # The second derivative of torch's own op is off by an epsilon.
    check(ops.bce_loss, lambda p, z: -z * p.log() - (1 - z) * (1 - p).log(), *inside, by=(0, 1), orders=2)


@pytest.mark.parametrize("normalize", [False, True])
def test_sigmoid_cross_entropy_when_saturated_and_ignored(normalize):
    x = np.array([-1000, -30, -1, 0, 0.5, 30, 1000]) * np.ones((4, 1))
    label = np.array([[0], [0.3], [1], [-100]]) * np.ones(7)

    def ours(x, label):
        return ops.sigmoid_cross_entropy_with_logits(x, label, 2 * label + 1, normalize)

    def theirs(x, label):
        loss = (1 - label) * x - (2 * label + 1) * F.logsigmoid(x)
        return torch.where(label == -100, 0, loss) / (21 if normalize else 1)

    check(ours, theirs, x, label, by=(0, 1), orders=2)
    same(ops.sigmoid_cross_entropy_with_logits(x[3], label[3], normalize=normalize), np.zeros(7))
    assert ops.sigmoid_cross_entropy_with_logits(-30.0, 0.0) == pytest.approx(math.exp(-30), 1e-12, 0)


def test_clip_keeps_the_gradient_at_its_bounds():
    x = np.array([-2, -1, 0, 1, 2, np.inf])
    check(lambda x: ops.clip(x, -1, 1.0), lambda x: x.clamp(-1, 1), x)
    check(ops.clip, torch.clamp, x, np.array(-1.5), np.linspace(0.5, 1.5, 6), by=(0, 1, 2))
    same(ops.clip([np.nan, 3], max=2), np.array([np.nan, 2]))
    same(ops.clip(np.int8([1, 5]), -1000, 2), np.int8([1, 2]))
    same(ops.clip([1, 5], 1.5), np.float32([1.5, 5]))


def test_tanhshrink():
    check(ops.tanhshrink, F.tanhshrink, np.array([-30, -1.01, -1, -0.99, 0, 0.3, 0.9, 4]), orders=2)
    for dtype in np.float32, np.float64:
        x = np.array([1e-10, -1e-8], dtype)
        np.testing.assert_allclose(ops.tanhshrink(x), x**3 / 3, 4 * np.finfo(dtype).eps)


@few
@given(shapes(), seeds, st.data())
def test_expand_as_and_reduce_as(shape, rng, data):
    small = [data.draw(st.sampled_from([size, 1])) for size in shape[data.draw(st.integers(0, len(shape))) :]]
    x, y = rng.normal(size=shape), rng.normal(size=small)
    check(ops.expand_as, torch.Tensor.expand_as, y, x)
    check(ops.reduce_as, lambda x, y: x.sum_to_size(y.shape), x, y)


@few
@given(shapes(0, 1), seeds, st.booleans(), st.data())
def test_reductions(shape, rng, keepdim, data):
    x, rank = np.asarray(rng.integers(-1, 3, shape), float), max(len(shape), 1)
    axis = data.draw(st.sampled_from([None, [], *range(-rank, rank), [*range(rank)]]))
    axes = None if not shape or axis in (None, []) else tuple(np.ravel(axis))
    for name in "sum", "prod", "mean", "max", "min", "all", "any":
        same(getattr(ops, name)(x, axis, keepdim=keepdim), getattr(np, name)(x, axes, keepdims=keepdim))
    check(ops.prod, torch.prod, x)


def test_the_types_of_totals_are_those_of_paddle():
    x = np.int32([2, 3])
    found = (
        ops.sum(x),
        ops.sum(x > 0),
        ops.reduce_as(x, x[0]),
        ops.prod(x),
        ops.cumprod(x),
        ops.sum(x, 0, "f"),
    )
    assert [result.dtype.name for result in found] == [*["int64"] * 3, "int32", "int32", "float32"]


@few
@given(shapes(), seeds, st.booleans(), st.data())
def test_ordered_ops(shape, rng, descending, data):
    x, axis = (
        np.asarray(rng.integers(-1, 3, shape), float),
        data.draw(st.integers(-1, max(len(shape) - 1, 0))),
    )

    def theirs(x):
        return x.sort(dim=axis, descending=descending, stable=True)

    check(lambda x: ops.sort(x, axis, descending), lambda x: theirs(x).values, x)
    check(lambda x: ops.cumprod(x, axis), lambda x: x.cumprod(axis), x)
    same(ops.cumprod(x), np.cumprod(x))
    x[x == 2] = np.nan
    same(ops.argsort(x, axis, descending), theirs(torch.tensor(x)).indices)
    if shape:
        same(ops.nonzero(x), np.argwhere(x))
        same(np.stack(ops.nonzero(x, as_tuple=True)), np.stack(np.nonzero(x)))


@pytest.mark.parametrize("groups", [1, 2, 3])
def test_channel_shuffle(groups):
    x = np.random.default_rng(0).normal(size=(2, 6, 3, 12))
    check(lambda x: ops.channel_shuffle(x, groups), lambda x: F.channel_shuffle(x, groups), x)
    same(ops.channel_shuffle(x, groups, "NHWC"), x[..., np.arange(12).reshape(groups, -1).T.ravel()])


def boxes(rng, count):
    corners = rng.integers(0, 50, (count, 2))
    return np.hstack([corners, corners + rng.choice([-3, 0, 55, 56, 111, 112, 224, 448, 900], (count, 2))])


@few
@given(st.lists(st.integers(0, 6), max_size=3), seeds, st.booleans(), st.integers(2, 5))
def test_distribute_fpn_proposals(counts, rng, offset, highest):
    def level_of(left, top, right, bottom):
        area = 0 if right < left or bottom < top else (right - left + offset) * (bottom - top + offset)
        return min(max(math.floor(math.log2(math.sqrt(area) / 224 + 1e-6) + 4), 2), highest)

    rois, images = boxes(rng, sum(counts)).astype(np.float32), np.repeat(np.arange(len(counts)), counts)
    levels = np.array([level_of(*box) for box in rois])
    parts, restore, numbers = ops.distribute_fpn_proposals(rois, 2, highest, 4, 224, offset, np.int32(counts))
    for level, part, number in zip(range(2, highest + 1), parts, numbers, strict=True):
        same(part, rois[levels == level])
        same(number, np.bincount(images[levels == level], minlength=len(counts)).astype(np.int32))
    same(restore, np.argsort(np.argsort(levels, kind="stable")).astype(np.int32)[:, None])


def test_the_levels_of_a_pyramid_add_up_to_all_boxes():
    def restored(rois):
        parts, restore, _ = ops.distribute_fpn_proposals(rois, 2, 5, 4, 224)
        joined = np.concatenate(parts)
        assert joined.value.shape[0] == rois.value.shape[0]
        return joined[restore[:, 0]]

    rois = boxes(np.random.default_rng(0), 9).astype(float)
    gradient = dimfuse.grad(lambda x: (restored(x) ** 2).sum())
    same(jit(gradient, device="cpu")(rois), 2 * rois)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_losses_and_their_gradients_as_kernels(kernel_device, dtype):
    def losses(x, label, share):
        hard = ops.cross_entropy_with_softmax(x, label, ignore_index=0)[1]
        gated = ops.sigmoid_cross_entropy_with_logits(x, share, normalize=True)
        return (
            hard,
            ops.cross_entropy_with_softmax(x, share, True)[1],
            gated,
            ops.bce_loss(share, share[::-1]),
        )

    def everything(x, label, share):
        slopes = (dimfuse.grad(lambda x, k=k: losses(x, label, share)[k].sum())(x) for k in (0, 2))
        return *losses(x, label, share), *slopes, ops.tanhshrink(x), ops.clip(x, -1, 2)

    rng = np.random.default_rng(0)
    x, share = (rng.normal(size=(6, 37)) * 5).astype(dtype), (rng.integers(0, 5, (6, 37)) / 4).astype(dtype)
    label = np.array([[0], [36], [5], [0], [1], [20]])
    want = jit(everything, device="cpu")(x.astype(float), label, share.astype(float))
    assert_agrees(jit(everything, device=kernel_device)(x, label, share), want)


def test_proposals_and_orders_as_kernels(kernel_device):
    def arranged(rois, counts):
        parts, restore, numbers = ops.distribute_fpn_proposals(rois, 3, 5, 4, 224, rois_num=counts)
        return parts, restore, numbers, ops.sort(rois, 0, True), ops.nonzero(rois > 200)

    arrays = boxes(np.random.default_rng(0), 40).astype(np.float32), np.int32([15, 0, 25])
    assert_agrees(jit(arranged, device=kernel_device)(*arrays), arranged(*arrays))


@pytest.mark.parametrize("label", [3, -1])
def test_a_label_that_is_no_class_is_an_error(device, label):
    with pytest.raises(
        dimfuse.InputError, match=r"cross_entropy_with_softmax .*test_named_ops.*out of range"
    ):
        jit(lambda *a: ops.cross_entropy_with_softmax(*a), device=device)(
            np.ones((1, 3)), np.array([[label]])
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.cross_entropy_with_softmax(x, 0), "labels must have the shape"),
        (
            lambda x: ops.distribute_fpn_proposals(x[:, [0, 1, 2, 2]], 2, 5, 4, 224, rois_num=[1]),
            "rois_num adds up",
        ),
        (lambda x: ops.cross_entropy_with_softmax(x, x[:, :1]), "float64 are not accepted"),
        (lambda x: ops.bce_loss(x, x[:, :1]), "axis 1 of the labels"),
        (lambda x: ops.channel_shuffle(x[..., None, None], 2), "2 equal groups"),
        (lambda x: ops.channel_shuffle(x, 1, "CHW"), "data_format"),
        (lambda x: ops.distribute_fpn_proposals(x, 2, 5, 4, 224), "coordinates of a box"),
        (lambda x: ops.distribute_fpn_proposals(x, 5, 2, 4, 224), "no pyramid"),
        (lambda x: ops.sum(x, 2), "axis 2"),
        (lambda x: ops.reduce_as(x, x.T), "reduce_as"),
    ],
)
def test_operands_that_do_not_fit_are_refused(call, message):
    with pytest.raises(dimfuse.DimfuseError, match=message):
        call(np.ones((2, 3)))


def test_the_spellings_of_numpy_and_of_paddle_agree():
    x, label = np.arange(6.0).reshape(2, 3), np.array([2, 0])
    for reduce in ops.sum, ops.prod, ops.mean, ops.max, ops.min, ops.all, ops.any, ops.logsumexp:
        assert reduce(x, 1, keepdims=True).shape == reduce(x, 1, keepdim=True).shape == (2, 1)
    same(ops.cumprod(x, axis=1, dtype="float32"), x.cumprod(1, np.float32))
    same(ops.cross_entropy_with_softmax(x, label)[1], ops.cross_entropy_with_softmax(x, label[:, None])[1])


def test_softmax_and_logsumexp_take_a_0d_array(device):
    def both(x):
        return ops.softmax(x), ops.logsumexp(x)

    assert both(np.array(3.0)) == jit(both, device=device)(np.array(3.0)) == (1, 3)


@pytest.mark.parametrize("call", [lambda: ops.sum(None), lambda: ops.reduce_as(np.ones((2, 2)), (1, 2))])
def test_what_is_no_array_is_refused(call):
    with pytest.raises(TypeError, match="an array"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, number: ops.sort(x, number(0), number(True)),
        lambda x, number: ops.sum(x, number(1), keepdim=number(True)),
        lambda x, number: ops.dropout(x, number(0.25), seed=1),
        lambda x, number: x + ops.random_uniform((number(2), 3), seed=1),
    ],
)
def test_an_option_may_be_a_numpy_scalar(call):
    def of_numpy(x):
        return call(x, lambda number: np.float32(number) if type(number) is float else np.array(number)[()])

    x = np.arange(6.0).reshape(2, 3)
    for function in of_numpy, jit(of_numpy, device="cpu"):
        same(function(x), call(x, lambda number: number))
