"""The quick signature for torch's parameters."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimfuse.runtime.arrays import signature

torch = pytest.importorskip("torch")

FORMS = (
    lambda: torch.ones(4, 4),
    lambda: torch.nn.Parameter(torch.ones(4, 4)),
    lambda: torch.ones(4, 4).T,
    lambda: torch.ones(4, 5)[:, :4],
    lambda: torch.ones(17)[1:].view(4, 4),
    lambda: torch.ones(4, 4).int(),
    lambda: torch.ones(5, 4),
    lambda: torch.ones(4, 4, 1),
    lambda: torch.ones(4, 4)._neg_view(),
    lambda: 1.0,
)
changes = st.dictionaries(st.integers(0, 5), st.sampled_from(FORMS), max_size=2)


@given(st.lists(changes, min_size=2, max_size=8))
def test_it_tells_apart_exactly_the_calls_that_the_full_one_does(calls):
    from dimfuse.runtime.steady import signer

    sign = signer([True, True, False, True, True, True])
    arguments = [[changed.get(k, FORMS[0])() for k in range(6)] for changed in calls]
    for (quick, full), (other_quick, other_full) in combinations(
        [(sign(x), signature(x)) for x in arguments], 2
    ):
        assert (quick == other_quick) == (full == other_full)
