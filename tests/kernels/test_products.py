"""Matrix products, and the bias, residual and ReLU that cuBLAS applies for us."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import jit
from support.kernels import Checked, Planned, assert_agrees, dense, placed, sample

TYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.float64]
EPILOGUES = {
    " + bias": lambda x, w, b, r: x @ w + b,
    " + bias, then ReLU": lambda x, w, b, r: np.maximum(b + x @ w, 0),
    " + addend": lambda x, w, b, r: r + x @ w,
    " + bias + addend, then ReLU": lambda x, w, b, r: np.maximum(0, x @ w + b + r),
    ", then ReLU": lambda x, w, b, r: np.maximum(x @ w, 0),
}
sizes = st.sampled_from([1, 2, 7, 8, 33, 64])


def operands(batch, m, k, n, dtype, transposed=False, skip=0):
    """Of -1, 0 and 1, so that every step is exact, whether or not the product is rounded before the sum."""
    random = np.random.default_rng(0)

    def signs(*shape, skip=0):
        return placed(random.integers(-1, 2, shape).astype(dtype), skip)

    w = signs(n, k).T if transposed else signs(k, n)
    return signs(batch, m, k), w, signs(n, skip=skip // 2), signs(batch, m, n, skip=skip % 2)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("words", EPILOGUES)
def test_an_epilogue_needs_no_kernel(kernel_device, words, dtype):
    checked = Checked(EPILOGUES[words], kernel_device)

    @settings(max_examples=12)
    @given(sizes, sizes, sizes, sizes, st.booleans(), st.integers(0, 3))
    def run(batch, m, k, n, transposed, skip):
        launches = checked(*operands(batch, m, k, n, dtype, transposed, skip))
        assert len(launches) == 1 or skip >= 2 or (np.dtype(dtype).itemsize == 2 and (k % 8 or n % 8))

    run()
    assert checked(*operands(2, 3, 8, 16, dtype)) == [f"1 x [6, 8] @ [8, 16]{words}"]


def test_the_relu_of_a_product_keeps_nan(kernel_device):
    for dtype in TYPES:
        x, w, b, r = operands(2, 64, 32, 64, dtype)
        x[0, 3, 5] = np.nan
        result = jit(EPILOGUES[" + bias, then ReLU"], device=kernel_device)(x, w, b, r)
        assert_agrees(result, np.maximum(x.astype(float) @ w.astype(float) + b.astype(float), 0))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, b: (x @ w + b, x @ w),
        lambda x, w, b: x @ w + b[:, None],
        lambda x, w, b: (x @ w + b).T.copy(),
        lambda x, w, b: (x @ w)[:2] + b,
        lambda x, w, b: x @ w + b[::-1],
        lambda x, w, b: (y := x @ w) + y[0],
        lambda x, w, b: np.maximum(x @ w + b, 1),
        lambda x, w, b: (x @ w) + (x @ w) + b,
        lambda x, w, b: (x @ w + b).astype(np.float16),
    ],
)
def test_other_readers_keep_their_kernel(kernel_device, function):
    assert len(Checked(function, kernel_device)(sample((6, 6)), sample((6, 6), seed=1), sample(6))) == 2


def test_a_bias_that_is_the_same_in_every_column(kernel_device):
    w, b = sample((8, 16)), np.full(16, 1.5, np.float32)
    assert Checked(lambda x: x @ w + b, kernel_device)(sample((5, 8))) == ["1 x [5, 8] @ [8, 16] + bias"]


@pytest.mark.parametrize("rows", [1, 37, 300])
def test_the_reader_of_a_product_starts_at_its_end(kernel_device, rows):
    x, w, b, _ = operands(1, rows, 8, 21, np.float32)
    assert "backwards" in Checked(lambda x, w, b: np.tanh(x @ w + b), kernel_device)(x, w, b)[1]


def test_a_bias_stays_with_the_kernel_that_follows_anyway():
    arguments = dense(5, 7), dense(7, 9), dense(9)
    product, _ = Planned(lambda x, w, b: np.tanh(x @ w + b), *arguments).plan(*arguments).steps
    assert product.bias is None


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "size", [(70000, 2, 3, 2), (1, 5_000_000, 3, 2), (1, 2, 3, 5_000_000), (3, 1, 4099, 1)]
)
def test_products_of_extreme_shapes(dtype, size):
    batch, _, k, n = size
    x, w, b, r = operands(*size, dtype)
    Checked(EPILOGUES[" + bias + addend, then ReLU"], "cuda")(x, w, b, r)
    Checked(lambda x, w: x @ w, "cuda")(x, np.broadcast_to(w, (batch, k, n)).copy())
