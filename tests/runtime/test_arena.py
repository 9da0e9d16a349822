"""Where scratch goes in a call's one allocation."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from dimfuse.codegen.plan import Plan, ScratchSlot
from dimfuse.runtime.cuda.arena import GRANULE, lay_out
from support.plans import launch


def plan_of(sizes, uses):
    return Plan(tuple(map(ScratchSlot, sizes)), tuple(launch("", "", slots) for slots in uses), ())


@given(
    st.lists(st.integers(0, 2000), min_size=8, max_size=8),
    st.lists(st.lists(st.integers(0, 7), max_size=3), max_size=10),
)
def test_slots_that_are_live_together_do_not_overlap(sizes, uses):
    offsets, nbytes = lay_out(plan_of(sizes, uses))
    assert set(offsets) == {slot for step in uses for slot in step}
    assert all(at % GRANULE == 0 and at + sizes[slot] <= nbytes for slot, at in offsets.items())
    for now in range(len(uses)):
        live = set().union(*uses[: now + 1]) & set().union(*uses[now:])
        spans = [set(range(offsets[slot], offsets[slot] + sizes[slot])) for slot in live]
        assert all(a.isdisjoint(b) for a, b in combinations(spans, 2))


def test_a_chain_needs_two_buffers():
    assert lay_out(plan_of([1024] * 10, [(k, k + 1) for k in range(9)])).nbytes == 2048
