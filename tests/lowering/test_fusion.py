"""What shares a kernel, how many bytes that moves, and what `explain` says where something does not."""

import numpy as np
import pytest

from dimfuse import ops
from support.kernels import Planned, dense

ROWS, LENGTH = 96, 320
X, ROW, SQUARE = dense(ROWS, LENGTH), dense(LENGTH), dense(LENGTH, LENGTH)
FULL = 4 * ROWS * LENGTH


def explained(function, *arguments):
    return Planned(function, *arguments).explain(*arguments)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def residual_norm(x, skip, scale):
    total = x + skip
    return total, ops.rms_norm(total) * scale


def rotate_half(x, cos):
    first, second = np.split(x, 2, -1)
    return x * cos + np.concatenate([-second, first], -1)


def gated(x):
    gate, up = np.split(x, 2, -1)
    return gate * ops.sigmoid(gate) * up


def group_norm(x):
    return ops.layer_norm(x.reshape(x.shape[0], 8, -1)).reshape(x.shape) + x


ONE_KERNEL = {
    "chain": (lambda x, b: np.tanh(x * 2 + b), [X, ROW], 2 * FULL + 4 * LENGTH),
    "views": (lambda x: x[::-1].T.reshape(-1) + 1, [X], 2 * FULL),
    "softmax": (softmax, [X], 2 * FULL),
    "softmax of columns": (lambda x: ops.softmax(x, 0), [dense(8, 1000)], 2 * 4 * 8000),
    "residual norm": (residual_norm, [X, X, ROW], 4 * FULL + 4 * LENGTH),
    "sibling reductions": (lambda x: (x.max(1), x.var(1), x.argmin(1)), [X], FULL + 16 * ROWS),
    "after a reduction": (lambda x: np.sqrt(x.sum(1)) + 1, [X], FULL + 4 * ROWS),
    "rotation": (rotate_half, [X, ROW], 2 * FULL + 4 * LENGTH),
    "gate": (gated, [X], FULL + FULL // 2),
    "group norm": (group_norm, [X], 2 * FULL),
    "embedding": (
        lambda t, i: ops.layer_norm(t[i]),
        [SQUARE, dense(ROWS, dtype="int32")],
        2 * FULL + 4 * ROWS,
    ),
    "unrelated loops": (lambda x, y: (x + 1, y * 2), [X, ROW], 2 * FULL + 8 * LENGTH),
    "dead code": (lambda x, w: (x @ w, x.sum(0), -x)[2], [X, SQUARE], 2 * FULL),
}


@pytest.mark.parametrize(("function", "arguments", "least_bytes"), ONE_KERNEL.values(), ids=ONE_KERNEL)
def test_one_kernel_that_moves_each_element_once(function, arguments, least_bytes):
    (kernel,) = explained(function, *arguments).kernels
    assert (kernel.bytes_moved, kernel.not_fused) == (least_bytes, ())


def reversed_rows(x):
    return x.sum(1, keepdims=True)[::-1] + x


APART = {
    "cuBLAS runs matrix products by themselves": (lambda x: np.tanh(x @ x.T), X),
    "they reduce different axes": (lambda x: (x.max(1), x.min(0)), dense(8, 1000)),
    "they share no data": (lambda x: (x.max(1), ops.arange(x.shape[1]).sum()), X),
    "they run over different numbers of points": (lambda x: x.sum(1)[1:] + 1, X),
    "an element is needed at other points than the one that computes it": (reversed_rows, X),
    "the kernel would be too large": (lambda x: [(x + k).max(1) for k in range(100)], X),
    "it needs the results of all blocks": (np.sum, dense(2**26)),
}


@pytest.mark.parametrize("reason", APART)
def test_reason_for_another_kernel(reason):
    explanation = explained(*APART[reason])
    assert reason in explanation.kernels[1].not_fused
    assert f"not fused: {reason}" in str(explanation)


def test_neighbours_are_not_said_to_be_far_apart():
    _, second = explained(lambda x: softmax(x).T.reshape(-1), X).kernels
    assert second.not_fused == ("an element is needed at other points than the one that computes it",)


@pytest.mark.parametrize(("function", "passes"), [(lambda x: x.sum(1), [1, 0]), (softmax, [1, 2])])
def test_a_stage_of_a_split_counts_only_what_it_moves_itself(function, passes):
    kernels = explained(function, dense(8, 2**22)).kernels
    assert [kernel.bytes_moved / 2**27 for kernel in kernels] == pytest.approx(passes, abs=0.01)


def test_rows_and_columns_share_a_pass_over_a_large_tensor():
    x = dense(100_000, 1024)
    kernels = explained(lambda x: (x.max(1), x.sum(0)), x).kernels
    assert sum(kernel.bytes_moved for kernel in kernels) < 1.2 * 4 * 100_000 * 1024


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: x @ w.T,
        lambda x, w: x[1:, :64] @ w[:64, 3:],
        lambda x, w: x.reshape(4, -1, LENGTH) @ w,
        lambda x, w: w[None] @ x.reshape(4, -1, LENGTH).mT,
    ],
)
def test_cublas_reads_views_in_place(function):
    assert [kernel.is_library for kernel in explained(function, X, SQUARE).kernels] == [True]


def test_batch_that_must_be_copied_becomes_one_tall_matrix():
    def join_heads(x, w):
        return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1) @ w

    _, product = explained(join_heads, dense(8, 4, 77, 16), dense(64, 64)).kernels
    assert product.schedule == "1 x [616, 64] @ [64, 64]"


def test_shared_view_of_a_constant_brings_no_name_from_another_kernel():
    def layers(x, w):
        first = x + np.full_like(x, 2)
        return (first @ w).reshape(x.shape) * np.full_like(x, 2)

    before, _, after = explained(layers, X, SQUARE).kernels
    assert set(before.ops).isdisjoint(after.ops)


def test_each_kernel_lists_its_ops_with_their_lines():
    product, after = explained(lambda x, w: np.tanh(x @ w), X, SQUARE).kernels
    assert [op.split()[0] for op in product.ops + after.ops] == ["matmul", "tanh"]
    assert all("test_fusion.py:" in op for op in product.ops + after.ops)


def test_promotion_to_float64_is_flagged():
    assert explained(lambda x: x * 2**0.5, X).warnings == ()
    (warning,) = explained(lambda x: x * np.sqrt(2), X).warnings
    assert "float64" in warning


def test_equal_layers_share_their_kernels():
    def layers(x, *weights):
        for weight in weights:
            x = ops.gelu(ops.layer_norm(x @ weight))
        return x

    kernels = [kernel.name for kernel in explained(layers, X, *[SQUARE] * 5).kernels if not kernel.is_library]
    assert (len(kernels), len(set(kernels))) == (5, 1)
