"""The generator's bits, on every device and from every way of indexing them."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse import ops
from dimfuse.shapes.ops.philox import block

# From kat_vectors of Random123: the counter, the key and the block.
KNOWN_ANSWERS = [
    ("00000000 00000000 00000000 00000000", "00000000 00000000", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff ffffffff ffffffff ffffffff", "ffffffff ffffffff", "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]
INT64S = st.integers(-(2**63), 2**63 - 1).map(np.int64)


def words(text):
    return [np.uint64(int(word, 16)) for word in text.split()]


def halves(x):
    x = np.asarray(x).astype(np.uint64)
    return [x % 2**32, x // 2**32]


def bits_at(seed, offset, places):
    blocks = np.stack(block(halves(offset) + halves(places // 4), halves(seed)), -1)
    return np.take_along_axis(blocks, places[..., None] % 4, -1)[..., 0]


def uniform(shape, seed, offset):
    return np.float32(bits_at(seed, offset, np.arange(np.prod(shape)).reshape(shape)) >> 8) / 2**24


@pytest.mark.parametrize(("counter", "key", "answer"), KNOWN_ANSWERS)
def test_published_blocks(counter, key, answer):
    assert block(words(counter), words(key)) == words(answer)


def test_any_place_of_any_stream(device):
    draw = dimfuse.jit(lambda places, seed, offset: seed.apply("philox", offset, places), device=device)

    @settings(max_examples=10)
    @given(INT64S, INT64S, st.lists(st.integers(0, 2**63 - 1), min_size=5, max_size=5))
    def check(seed, offset, places):
        got = draw(np.array(places), np.array([seed]), np.array([offset]))
        np.testing.assert_array_equal(got, bits_at(seed, offset, np.array(places)))

    check()


READERS = {
    "in order": lambda u, x: u < x,
    "from a slice": lambda u, x: u[:, 1:] * x[:, 1:],
    "in a concat": lambda u, x: np.concatenate([x, u], 1),
    "transposed": lambda u, x: (u * x).T.copy(),
    "in two passes over rows": lambda u, x: (u * x) - (u * x).max(1, keepdims=True),
    "down columns": lambda u, x: (u * x).max(0),
}


@pytest.mark.parametrize("name", READERS)
def test_fused_readers_get_the_same_numbers(name, device):
    def read(x, seed, offset):
        return READERS[name](ops.random_uniform(x.shape, seed=seed, offset=offset), x)

    compiled, key = dimfuse.jit(read, device=device), (np.int64(-(3**39)), np.int64(5**27))
    for shape in (6, 32), (9, 43):
        x = np.random.default_rng(0).random(shape, np.float32)
        np.testing.assert_array_equal(compiled(x, *key), READERS[name](uniform(shape, *key), x))


@pytest.mark.parametrize("shape", [(4, 64), (5, 43)])
def test_dropout_and_its_gradient_share_a_mask(shape, device):
    def both(x, seed):
        result, pull_back = dimfuse.vjp(lambda x: ops.dropout(x, 0.75, seed=seed, offset=2), x)
        return result, pull_back(x + x)[0]

    x = np.random.default_rng(0).normal(size=shape).astype(ml_dtypes.bfloat16)
    result, gradient = dimfuse.jit(both, device=device)(x, np.int64(7))
    np.testing.assert_array_equal(result, np.where(uniform(shape, 7, 2) >= 0.75, 4 * x, 0))
    np.testing.assert_array_equal(gradient, 2 * result)
    np.testing.assert_array_equal(result, ops.dropout(x, 0.75, seed=7, offset=2))


def test_a_vector_shares_its_blocks():
    dropout = dimfuse.jit(lambda x, seed: ops.dropout(x, seed=seed))
    arguments = np.zeros((64, 4096), np.float16), np.int64(1)
    assert len(dropout.explain(*arguments).kernels) == 1
    assert dropout.cuda_source(*arguments).count("philox(x") == 1


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32, np.float64])
def test_uniform_numbers_fill_their_bins_evenly(dtype):
    u = ops.random_uniform((2**16,), seed=1, dtype=dtype)
    assert u.dtype == dtype
    bins = np.int64(np.float64(u) * 16)
    counts = np.bincount(16 * bins[::2] + bins[1::2])
    assert len(counts) == 256
    assert 170 < ((counts - 128) ** 2 / 128).sum() < 350  # Chi-squared of 255 degrees, to 4 deviations.


def test_normal_numbers_and_streams_that_are_independent(device):
    draw = dimfuse.jit(lambda x, s, o: x + ops.random_normal(x.shape, seed=s, offset=o), device=device)
    zeros = np.zeros(2**15, np.float32)
    streams = np.stack([draw(zeros, *key) for key in np.int64([(0, 0), (0, 1), (1, 0)])])
    moments = [np.mean(np.float64(streams) ** k) for k in (1, 2, 3, 4)]
    assert np.all(
        np.abs(np.subtract(moments, [0, 1, 0, 3])) < 4 * np.sqrt(np.divide([1, 2, 15, 96], 3 * 2**15))
    )
    np.testing.assert_allclose(np.corrcoef([*streams, np.roll(streams[0], 1)]), np.eye(4), atol=4 / 2**7.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.random_uniform(3, seed=0.5), "the seed must be one integer"),
        (lambda: ops.random_uniform(3, seed=0, offset=[1, 2]), "the offset must be one integer"),
        (lambda: ops.random_normal(3, seed=0, dtype=np.int32), "dtype must be a float type"),
        (lambda: ops.dropout(np.ones(3), 1.5, seed=0), "p must be from 0 to 1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(dimfuse.DimfuseError, match=message):
        call()
