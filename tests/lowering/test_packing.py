"""The order in which blocks are stacked, against sums of what is live."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimfuse.lowering.liveness import Lifetime
from dimfuse.lowering.packing import pack


def height(lives, order, sizes):
    skyline = np.zeros((max(life.last for life in lives) + 1, sizes.shape[1]))
    for block in order:
        span = skyline[lives[block].first : lives[block].last + 1]
        span[:] = span.max(axis=0) + sizes[block]
    return skyline.max(axis=0)


def most_live(lives, sizes):
    times = range(max(life.last for life in lives) + 1)
    return np.max([sizes[[first <= time <= last for first, last in lives]].sum(0) for time in times], axis=0)


@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 6)), min_size=1, max_size=24), st.integers(0, 99)
)
def test_each_block_is_stacked_once_however_far_apart_the_sizes_are(spans, seed):
    lives = [Lifetime(first, first + length) for first, length in spans]
    sizes = 2.0 ** np.random.default_rng(seed).integers(0, 80, (len(lives), 6))
    assert sorted(pack(lives, sizes)) == list(range(len(lives)))


def test_thousands_of_blocks_that_wait_for_one_step_waste_little():
    lives = [life for k in range(2000) for life in (Lifetime(2 * k, 2 * k + 1), Lifetime(2 * k + 1, 4000))]
    sizes = np.random.default_rng(0).uniform(1, 9, (len(lives), 4))
    assert (height(lives, pack(lives, sizes), sizes) <= 1.01 * sizes[1::2].sum(axis=0)).all()


def test_a_chain_needs_only_two_neighbours_at_every_size():
    lives = [Lifetime(k, k + 1) for k in range(30)]
    seen, unseen = np.random.default_rng(0).integers(1, 100, (2, 30, 48))
    assert (height(lives, pack(lives, seen.astype(float)), unseen) <= 1.15 * most_live(lives, unseen)).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_height_is_near_what_is_live_whichever_kind_of_tensor_is_largest(seed):
    rng, count = np.random.default_rng(seed), 60
    lives = [Lifetime(k, k + (int(rng.integers(2, 10)) if rng.random() < 0.35 else 1)) for k in range(count)]
    kinds, factors = rng.integers(0, 3, count), rng.integers(1, 5, (count, 1))

    def sizes(samples):
        batch, seq = 2 ** rng.uniform(0, 13, (2, samples))
        return np.array([256 * batch * seq, batch * seq * seq, 1024 * batch])[kinds] * factors

    order, unseen = pack(lives, sizes(48)), sizes(300)
    assert (height(lives, order, unseen) <= 1.15 * most_live(lives, unseen)).all()
