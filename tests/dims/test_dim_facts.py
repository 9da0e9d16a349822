"""The prover knows what shapes need it to know, and is never wrong."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dimfuse.shapes import dims
from support.dim_trees import GRID, build, computed, condition_trees, dim_trees, facts_of, formula, values

THEOREMS = [
    # Linear facts.
    ("total >= past + seq", "total >= seq"),
    ("total >= past + seq; seq >= 1", "past < total"),
    ("a < b; b < c; c < d; d < e", "a + 4 <= e"),
    ("a >= b; c >= b", "a + c >= 2*b"),
    ("a >= b + c; b + c >= 5", "a >= 5"),
    ("2*a == 3*b", "a >= b"),
    ("a != b; a >= b", "a > b"),
    ("a >= b; a != b", "a > b"),
    ("a != b; b == c", "a != c"),
    ("s >= -3; s + t <= 0", "t <= 3"),
    # Products.
    ("a*b*c != 0", "a >= 1 and b >= 1 and c >= 1"),
    ("i < h*w", "w >= 1"),
    ("b >= 1", "a*b >= a"),
    ("", "(h - 1)*w + w - 1 < h*w"),
    ("", "a*a >= a"),
    ("", "s*s >= 0"),
    ("a >= 1; b >= 1", "a*b + 1 >= a + b"),
    ("a >= c; b >= d", "a*b >= c*d"),
    ("h*w <= 100; w >= 2", "h <= 50"),
    ("i < h; j < w", "i*w + j < h*w"),
    ("m < n; l < c; i < h; j < w", "((m*c + l)*h + i)*w + j < n*c*h*w"),
    ("i < h - 1; j < w - 2", "i*(w - 2) + j < (h - 1)*(w - 2)"),
    ("i < min(a, b); j < w", "i*w + j < a*w"),
    ("a*b == c*d", "a*b*e == c*d*e"),
    # Divisions.
    ("n >= 1", "(n + 1)//2 <= n"),
    ("", "n//2 + (n + 1)//2 == n"),
    ("", "n//3 <= n//2"),
    ("", "4*ceildiv(n, 4) >= n"),
    ("", "n//d <= n"),
    ("a <= b", "a//4 <= b//4"),
    ("i < ceildiv(n, 2)", "2*i < n"),
    ("i < h*w", "i//w < h"),
    ("i < h*w", "i % w < w"),
    ("i < c*h*w", "i//(h*w) < c"),
    ("i < h*(w - 2); w > 2", "i//(w - 2) < h"),
    ("d >= 1", "d*(n//d) <= n"),
    ("d >= 1", "d*ceildiv(n, d) >= n"),
    ("c % 32 == 0", "32*(c//32)*h == c*h"),
    ("c % 32 == 0", "2*(c//32) == c//16"),
    ("c % 32 == 0", "(c*h)//32 == h*(c//32)"),
    ("c % 32 == 0", "c != 1"),
    ("c % 32 == 0; c >= 1", "c >= 32"),
    ("h % 2 == 0; w % 2 == 0", "4*(h//2)*(w//2) == h*w"),
    ("h % 2 == 0; w % 2 == 0", "(h*w) % 4 == 0"),
    ("(a + b) % 4 == 0", "(2*a + 2*b) % 8 == 0"),
    ("a % 8 == 0; a == b", "b % 4 == 0"),
    ("a//2 == b", "a <= 2*b + 1"),
    # Choices and disjunctions.
    ("", "min(a, b) + max(a, b) == a + b"),
    ("", "a - min(a, 1) == max(a - 1, 0)"),
    ("min(a, b) >= 3", "a >= 3"),
    ("min(a, b) == a", "a <= b"),
    ("max(a, b) <= c", "b <= c"),
    ("a == 2 or a == 4", "a % 2 == 0"),
    ("a == b or a == 1; b <= 8; b >= 1", "a <= 8"),
    ("", "(a if s > 0 else b) <= a + b"),
    ("a == b or a == 1 or b == 1", "broadcast(a, b) == a or a == 1"),
    ("a == b or a == 1 or b == 1; broadcast(a, b) == 1", "b == 1"),
    ("a == b or a == 1 or b == 1; a >= 1; b >= 1", "broadcast(a, b) == max(a, b)"),
]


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


@settings(max_examples=300)
@given(st.lists(condition_trees, max_size=3), st.sampled_from(GRID), condition_trees, dim_trees)
def test_the_prover_is_never_wrong(premises, witness, question, dim):
    facts, allowed = dims.Facts(), GRID
    for premise in premises:  # Each is turned so that the witness meets it: no contradiction may be found.
        at_witness = list(values(premise, [witness]))
        assume(at_witness)
        turned = premise if at_witness[0][1] else ("negate", premise)
        facts.assume(build(turned))
        allowed = [point for point, true in values(turned, allowed) if true]
    allowed = [witness, *allowed[:: 1 + len(allowed) // 40]]

    verdict, simplified = facts.proves(build(question)), facts.simplify(build(question))
    for point, expected in values(question, allowed):
        assert verdict in (None, expected)
        assert computed(simplified, point) == expected

    (low, high), simplified = facts.bounds(build(dim)), facts.simplify(build(dim))
    for point, expected in values(dim, allowed):
        assert low is None or low <= expected
        assert high is None or expected <= high
        assert computed(simplified, point) == expected
