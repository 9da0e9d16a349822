"""The prover knows what shapes need it to know, and is never wrong."""

from contextlib import contextmanager
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse._fuzz.prover import random_questions
from dimfuse.shapes import dims
from dimfuse.shapes.dims import cases, learning, rewording
from dimfuse.shapes.dims.inequalities import Inequalities
from support.dim_theorems import THEOREMS
from support.dim_trees import facts_of, formula


@pytest.mark.parametrize(("known", "claim"), THEOREMS)
def test_theorem(known, claim):
    facts = facts_of(known)
    assert facts.proves(formula(claim)) is True
    assert facts.proves(dims.negate(formula(claim))) is False


@pytest.mark.parametrize(
    ("known", "claim"),
    [
        ("", "a*b >= a"),
        ("", "(a*b)//b == a"),
        ("", "a % b < b"),
        ("", "s//2 <= s"),
        ("", "s*s >= s*t"),
        ("a == b or a == 1 or b == 1", "broadcast(a, b) == max(a, b)"),
        ("c % 16 == 0", "32*(c//32) == c"),
        ("a % b == 0", "b*(a//b) == a"),
    ],
)
def test_what_holds_only_sometimes_is_unknown(known, claim):
    assert facts_of(known).proves(formula(claim)) is None


@pytest.mark.parametrize(
    ("known", "impossible"),
    [
        ("a < b; b < c", "c < a"),
        ("a == 3", "a == 4"),
        ("a % 4 == 1", "a % 2 == 0"),
        ("a == 2 or a == 4", "a == 3"),
        ("a >= 1; b >= 1", "a*b == 0"),
        ("s < 0", "a == s"),
        ("", "a == b + 1 and b == a + 1"),
    ],
)
def test_a_contradiction_is_refused_and_changes_nothing(known, impossible):
    facts = facts_of(known)
    with pytest.raises(dims.ContradictionError, match="cannot hold"):
        facts.assume(formula(impossible))
    assert facts.simplify(formula("a + 2*b")) == facts_of(known).simplify(formula("a + 2*b"))


@pytest.mark.parametrize(
    ("known", "dim", "expected"),
    [
        ("", "s", (None, None)),
        ("", "min(a, 512)", (0, 512)),
        ("", "a - a//2", (0, None)),
        ("a*b != 0", "a", (1, None)),
        ("a <= 100", "(a + 31)//32", (0, 4)),
        ("c >= a + b + 7", "c - a - b", (7, None)),
        ("a == b; b <= 9", "3 - a", (-6, 3)),
    ],
)
def test_bounds(known, dim, expected):
    assert facts_of(known).bounds(formula(dim)) == expected


def test_the_older_symbol_wins():
    first, second = dims.symbol("z"), dims.symbol("a")
    facts = dims.Facts()
    facts.declare(first, second)
    facts.assume(dims.eq(second, first))
    assert facts.simplify(second) == first


def test_a_copy_grows_apart():
    facts = facts_of("a <= 9")
    other = facts.copy()
    other.assume(formula("a == 2"))
    facts.assume(formula("a >= 5"))
    assert (facts.bounds(formula("a")), other.bounds(formula("a"))) == ((5, 9), (2, 2))


def test_a_position_table_bounds_the_sequence():
    needed = formula("seq == min(seq, 512) or seq == 1 or min(seq, 512) == 1")
    facts = dims.Facts()
    assert str(facts.simplify(needed)) == "seq <= 512"
    facts.assume(needed)
    assert facts.simplify(formula("broadcast(seq, min(seq, 512))")) == dims.symbol("seq")


def test_a_broadcast_of_a_hundred_sizes():
    sizes = [dims.symbol(f"n{k}") for k in range(100)]
    facts, result = dims.Facts(), sizes[0]
    for size in sizes[1:]:
        facts.assume(dims.any_of(dims.eq(result, size), dims.eq(result, 1), dims.eq(size, 1)))
        result = facts.simplify(dims.broadcast(result, size))
    assert result == dims.broadcast(*sizes)
    facts.assume(dims.ge(sizes[40], 2))
    assert facts.simplify(result) == sizes[40]


@settings(max_examples=100)
@given(st.randoms(use_true_random=False))
def test_the_prover_is_never_wrong(chance):
    random_questions(chance).check()


def test_coefficients_beyond_the_range_of_floats_leave_a_question_open():
    a, b = dims.symbol("a"), dims.symbol("b")
    assert dims.Facts().proves(dims.ge(2**1100 * a + 1, 3 * b)) is None
    assert dims.evaluate(dims.maximum(2**1100 * a, b), {a: 0, b: 5}) == 5


def test_a_search_that_outgrows_the_limits_is_unsure():
    power = "*".join("a" * 40)
    facts = facts_of(f"b <= {power}")
    assert facts.proves(formula(f"b*{power} <= c")) is None


def test_a_spent_budget_costs_only_the_answers_of_its_own_copy():
    facts, claim = facts_of("i < h; j < w"), formula("i*w + j < h*w")
    assert facts._within(iter(())).proves(claim) is None
    assert facts.proves(claim) is True


@contextmanager
def counting(owner, name):
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as calls:
        yield calls


def test_rewording_a_hard_condition_has_a_budget():
    count = "a*(min(c, 2) - b % 2)*((b + 1)//3 + 1)"
    facts = facts_of(f"a >= 5; b >= 1; c >= 1; {count} % (8*a - 32) == 0")
    condition = facts.simplify(formula(f"{count}//(8*a - 32) % 2 == 0"))
    with counting(Inequalities, "_stronger_goals") as expanded:
        assert dims.plainest(facts, condition) == condition
    assert 0 < expanded.call_count <= rewording._MAX_STEPS


def test_cases_and_what_they_revisit_share_a_budget():
    unit = 2**60 - 2**53
    areas = [f"b*max(h//{k}, 1)*max(w//{k}, 1)" for k in (2, 4, 8)]
    facts = facts_of(
        "; ".join(f"{area} % {unit} == 0; {area} >= {2 * unit}; {area} < {3 * unit}" for area in areas)
    )
    with counting(Inequalities, "_stronger_goals") as expanded, counting(learning, "_reworded") as revisited:
        assert facts.proves(formula("b == 2")) is not True
    assert cases.MAX_STEPS < expanded.call_count + revisited.call_count <= 2 * (cases.MAX_STEPS + 100)
