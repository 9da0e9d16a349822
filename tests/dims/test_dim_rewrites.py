"""Each rewrite happens, and keeps the value that Python's integers give."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse._fuzz.formulas import GRID, build, computed, parse, value, values
from dimfuse.shapes import dims
from support.dim_rewrites import ALWAYS, GIVEN
from support.dim_trees import condition_trees, dim_trees, facts_of, formula, index_trees, points, premises_of

wide_points = st.fixed_dictionaries(
    {name: st.integers(0, 9) | st.integers(0, 2**70) for name in "abci"}
    | {name: st.integers(-9, 9) | st.integers() for name in "st"}
)


@pytest.mark.parametrize(("text", "expected"), ALWAYS)
def test_rewrite_on_construction(text, expected):
    assert dims.to_text(formula(text)) == expected


@pytest.mark.parametrize(("known", "text", "expected"), GIVEN)
def test_rewrite_under_facts(known, text, expected):
    assert dims.to_text(facts_of(known).simplify(formula(text))) == expected


@settings(max_examples=40)
@given(wide_points)
def test_rewrites_keep_values(point):
    for text, _ in ALWAYS:
        for _, expected in values(parse(text), [point]):
            assert computed(formula(text), point) == expected, text


@pytest.mark.parametrize(("known", "text"), [rewrite[:2] for rewrite in GIVEN])
def test_rewrites_under_facts_keep_values(known, text):
    premises, tree = premises_of(known), parse(text)
    simplified = facts_of(known).simplify(build(tree))

    # Few random points meet an equation, so the sizes that the facts mention come from a search.
    bound = sorted({x.name for premise in premises for x in dims.symbols_of(build(premise))})
    small = itertools.product([*range(10), 32, 96], repeat=len(bound))
    candidates = (dict(zip(bound, sizes, strict=True)) for sizes in small)
    allowed = [point for point in candidates if all(value(premise, point) for premise in premises)]

    @settings(max_examples=20)
    @given(wide_points, st.sampled_from(allowed))
    def check(free, fixed):
        for point, expected in values(tree, [free | fixed]):
            assert computed(simplified, point) == expected

    check()


@settings(max_examples=600)
@given(dim_trees | index_trees | condition_trees, points)
def test_random_formulas_keep_values(tree, far):
    built = build(tree)
    for point, expected in values(tree, [far, *GRID[::5]]):
        assert computed(built, point) == expected


@pytest.mark.parametrize("operation", ["floordiv", "mod", "ceildiv"])
def test_divisors_of_either_sign(operation):
    dividends = ["-1", "4", "s", "2*a + 1", "6*s + 4", "4*a + b % 4", "a*b + a % b", "a//s"]
    divisors = ["s", "2*s", "6*s", "2*b - 2", "4 - 4*b", "b*s", "s*(b + 1)", "-2*b"]
    for x, d in itertools.product(dividends, divisors):
        tree = (operation, parse(x), parse(d))
        built = build(tree)
        for point, expected in values(tree, GRID[::5]):
            assert computed(built, point) == expected, (x, d, point)


def test_five_strided_convolutions():
    size = dims.symbol("h")
    for _ in range(5):
        size = dims.add(dims.floordiv(dims.sub(dims.add(size, 2), 3), 2), 1)
    assert str(size) == "(h + 31)//32"


def test_repeated_slices_stay_short():
    facts, size = dims.Facts(), dims.symbol("n")
    for _ in range(40):
        size = facts.simplify(dims.maximum(dims.sub(size, dims.minimum(size, 1)), 0))
    assert str(size) == "max(n - 40, 0)"


def test_a_quotient_cancels_only_where_the_divisor_is_not_zero():
    ratio = formula("(b*n*384)//(b*n*8)")
    assert computed(ratio, {"b": 0, "n": 5}) == 0
    assert facts_of("b*n != 0").simplify(ratio) == 48


@given(dim_trees, dim_trees)
def test_exact_quotient_undoes_a_product(first, second):
    a, b = build(first), build(second)
    assert dims.exact_quotient(dims.mul(a, b), b) == (None if b == 0 else a)


@pytest.mark.parametrize(("a", "b"), [("3*a", "2"), ("a*b + 1", "a"), ("a", "a*a"), ("a*a + 1", "a + 1")])
def test_inexact_quotients(a, b):
    assert dims.exact_quotient(formula(a), formula(b)) is None


@pytest.mark.parametrize("function", [dims.add, dims.maximum, dims.minimum, dims.broadcast])
def test_a_hundred_operands_stay_flat(function):
    sizes = [dims.symbol(f"n{k}") for k in range(100)]
    result = sizes[0]
    for size in sizes[1:]:
        result = function(result, size)
    assert result == function(*reversed(sizes))
    assert set(result.args) == set(sizes)
