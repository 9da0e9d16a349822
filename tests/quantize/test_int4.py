"""4-bit weights against NumPy in float64, on levels that are unpacked here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from dimfuse import InputError, ShapeError, UnsupportedError, grad, jit
from dimfuse.quantize import Int4Matrix
from dimfuse.testing import assert_agrees, placed, sample

TYPES = [np.float16, bfloat16, np.float32]


def packed_matrix(k, n, group, dtype, has_zeros):
    """Its arrays, and its weights. Scales are powers of two, so that every type holds the weights exactly."""
    random, groups = np.random.default_rng(k * n), -(-k // group)
    levels = random.integers(16, size=(n, k), dtype=np.uint8)
    scales = random.choice([-0.5, 0.125, 0.25, 1, 0], (n, groups))
    zeros = random.integers(16, size=(n, groups), dtype=np.uint8) if has_zeros else None
    of_weight = np.arange(k) // group
    weights = (levels - (zeros[:, of_weight] if has_zeros else 8) * 1.0) * scales[:, of_weight]
    return (levels[:, ::2] | levels[:, 1::2] << 4, scales.astype(dtype), zeros), weights.T


def matrix_of(k, n, group=32, dtype=np.float32, has_zeros=True):
    arrays, weights = packed_matrix(k, n, group, dtype, has_zeros)
    return Int4Matrix.from_packed(*arrays, group_size=group), weights


@settings(max_examples=10)
@given(
    rows=st.sampled_from([1, 2, 8, 9, 17, 50, 129]),
    k=st.one_of(st.integers(1, 200).map(lambda half: 2 * half), st.sampled_from([128, 1024, 2304])),
    n=st.sampled_from([1, 31, 32, 70]),
    group=st.sampled_from([32, 64, 96, 128, 512]),
    dtype=st.sampled_from(TYPES),
    has_zeros=st.booleans(),
    skip=st.sampled_from([0, 0, 1]),
)
def test_products(device, rows, k, n, group, dtype, has_zeros, skip):
    (matrix, weights), x = matrix_of(k, n, group, dtype, has_zeros), sample((rows, k), dtype, skip=skip)
    assert_agrees(jit(lambda x, w: x @ w, device=device)(x, matrix), x.astype(float) @ weights)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("rows", [1, 12, 20, 70, 130])
def test_one_trace_serves_any_number_of_rows(device, dtype, rows):
    matrix, weights = matrix_of(1152, 150, 128, dtype)
    x = sample((rows, 1152), dtype)
    assert_agrees(jit(lambda x: x @ matrix, device=device)(x), x.astype(float) @ weights)


def test_float32_rows_keep_all_their_bits(device):
    matrix, weights = matrix_of(256, 33)
    x = np.random.default_rng(0).standard_normal((3, 256), np.float32)
    got = jit(lambda x: x @ matrix, device=device)(x)
    assert np.abs(got - x.astype(float) @ weights).max() < 4e-7 * (np.abs(x) @ np.abs(weights)).max()


@pytest.mark.parametrize("dtype", TYPES)
def test_an_infinity_stays_in_its_row(device, dtype):
    (matrix, weights), x = matrix_of(40, 33, dtype=dtype), sample((3, 40), dtype)
    x[1, 39], x[2, 0] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        assert_agrees(jit(lambda x: x @ matrix, device=device)(x), x.astype(float) @ weights)


def test_tiles_at_any_address(kernel_device):
    matrix, weights = matrix_of(96, 40)
    moved, x = matrix._replace(tiles=tuple(placed(part, 1) for part in matrix.tiles)), sample((2, 96))
    assert_agrees(
        jit(lambda x, w: (x @ w, w.dequantize()), device=kernel_device)(x, moved), (x @ weights, weights)
    )


def test_the_readers_of_a_product_join_its_kernel(kernel_device):
    (matrix, weights), x, bias = matrix_of(64, 48), sample((2, 3, 64)), sample(48)
    layer = jit(lambda x, bias: np.maximum(x @ matrix + bias, 0), device=kernel_device)
    assert_agrees(layer(x, bias), np.maximum(x @ weights + bias, 0))
    assert len(layer.explain(x, bias).kernels) == 1


def test_vectors_views_and_empty_rows(device):
    matrix, weights = matrix_of(64, 5)
    product = jit(lambda x: x @ matrix, device=device)
    for x in sample(64), sample((64, 3)).T, sample((4, 80))[::-2, 8:72], sample((0, 64)):
        assert_agrees(product(x), x @ weights)


def test_kernels_repack_as_the_host_does(kernel_device):
    arrays, weights = packed_matrix(200, 70, 64, np.float16, True)
    repack = jit(lambda *arrays: Int4Matrix.from_packed(*arrays, group_size=64), device=kernel_device)
    with pytest.warns(UserWarning, match="shape"):
        assert_agrees(repack(*arrays).dequantize(), weights)


@given(
    k=st.integers(1, 100),
    n=st.integers(1, 3),
    group=st.sampled_from([32, 64]),
    symmetric=st.booleans(),
    magnitude=st.sampled_from([0, 1e-20, 1, 3e37]),
)
@settings(max_examples=15)
def test_each_weight_gets_the_nearest_level(k, n, group, symmetric, magnitude):
    weights = np.random.default_rng(k).uniform(-9, 11, (k, n)).astype(np.float32) * np.float32(magnitude)
    got = Int4Matrix.quantize(weights, group, symmetric=symmetric).dequantize()
    for start in range(0, k, group):
        part, found = (x[start : start + group].astype(float) for x in (weights, got))
        # Without zeros, one side has a level fewer, and its extreme may be a whole step off.
        bound = (
            np.abs(part).max(0) / 8 if symmetric else (part.max(0, initial=0) - part.min(0, initial=0)) / 30
        )
        assert (np.abs(found - part) <= bound * 1.0001).all()
        assert all(len(set(column)) <= 16 for column in found.T)


def test_a_group_may_be_far_deeper_than_the_matrix():
    weights = sample((33, 2))
    huge, snug = (Int4Matrix.quantize(weights, group).dequantize() for group in (np.int64(2**30), 64))
    np.testing.assert_array_equal(huge, snug)


def test_the_gradient_of_the_rows(device):
    (matrix, weights), x = matrix_of(70, 9), sample((2, 3, 70))
    slope = grad(jit(lambda x, w: ((x @ w) ** 2).sum() / 2, device=device))
    assert_agrees(slope(x, matrix), x @ weights @ weights.T)


def test_the_weights_have_no_gradient():
    matrix, _ = matrix_of(32, 2)
    loss = jit(lambda scales, x: (x @ matrix._replace(tiles=(scales, *matrix.tiles[1:]))).sum(), device="cpu")
    with pytest.raises(UnsupportedError, match="4-bit weights"):
        grad(loss)(matrix.tiles[0], sample((1, 32)))


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: Int4Matrix.quantize(sample((4, 4)), 48), InputError, "multiple of 32"),
        (lambda: Int4Matrix.quantize(sample((4, 4)), 2**31), InputError, "up to 2"),
        (lambda: Int4Matrix.quantize(sample(4)), InputError, "must be a matrix"),
        (lambda: Int4Matrix.quantize(sample((4, 4), np.float64)), InputError, "got float64"),
        (
            lambda: Int4Matrix.from_packed(sample((2, 32), np.uint8), sample((2, 1)), group_size=32),
            InputError,
            r"\[2, 2\]",
        ),
        (
            lambda: Int4Matrix.from_packed(sample((2, 16), np.int8), sample((2, 1)), group_size=32),
            InputError,
            "uint8",
        ),
        (lambda: 2 * matrix_of(32, 2)[0], TypeError, "only arithmetic"),
        (lambda: sample((1, 30)) @ matrix_of(32, 2)[0], InputError, "depth of the weights"),
        (lambda: sample((1, 32), np.float16) @ matrix_of(32, 2)[0], ShapeError, "float16"),
    ],
)
def test_bad_arguments(make, error, words):
    with pytest.raises(error, match=words):
        make()
