"""The order in which blocks are stacked, against sums of what is live."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimfuse.lowering.liveness import Lifetime
from dimfuse.lowering.packing import pack


def starts_of(stack, sizes):
    starts = {}
    for block, below in stack.items():
        starts[block] = np.max([0 * sizes[block], *(starts[other] + sizes[other] for other in below)], axis=0)
    return np.array([starts[block] for block in range(len(sizes))])


def most_live(lives, sizes):
    times = range(max(life.last for life in lives) + 1)
    return np.max([sizes[[first <= time <= last for first, last in lives]].sum(0) for time in times], axis=0)


@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 6)), min_size=1, max_size=24), st.integers(0, 99)
)
def test_live_blocks_never_overlap_even_at_sizes_in_another_order(spans, seed):
    lives = [Lifetime(first, first + length) for first, length in spans]
    seen, unseen = 2 ** np.random.default_rng(seed).integers(0, 56, (2, len(lives), 6))
    starts = starts_of(pack(lives, seen.astype(float)), unseen)
    ends = starts + unseen
    for a, b in zip(*np.triu_indices(len(lives), 1), strict=True):
        if lives[a].first <= lives[b].last and lives[b].first <= lives[a].last:
            assert ((ends[a] <= starts[b]) | (ends[b] <= starts[a])).all()


def test_a_chain_needs_only_two_neighbours_at_every_size():
    lives = [Lifetime(k, k + 1) for k in range(30)]
    seen, unseen = np.random.default_rng(0).integers(1, 100, (2, 30, 48))
    height = (starts_of(pack(lives, seen.astype(float)), unseen) + unseen).max(axis=0)
    assert (height <= 1.15 * most_live(lives, unseen)).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_height_is_near_what_is_live_whichever_kind_of_tensor_is_largest(seed):
    rng, count = np.random.default_rng(seed), 60
    lives = [Lifetime(k, k + (int(rng.integers(2, 10)) if rng.random() < 0.35 else 1)) for k in range(count)]
    kinds, factors = rng.integers(0, 3, count), rng.integers(1, 5, (count, 1))

    def sizes(samples):
        batch, seq = 2 ** rng.uniform(0, 13, (2, samples))
        return np.array([256 * batch * seq, batch * seq * seq, 1024 * batch])[kinds] * factors

    stack, unseen = pack(lives, sizes(48)), sizes(300)
    assert ((starts_of(stack, unseen) + unseen).max(axis=0) <= 1.15 * most_live(lives, unseen)).all()
