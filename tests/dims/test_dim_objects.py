"""Dims as users meet them: printed, substituted, pickled, and mixed with SymPy's own."""

import copy
import pickle

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse._fuzz.formulas import GRID, build, computed, symbol, values
from dimfuse.shapes import dims
from support.dim_trees import condition_trees, dim_trees, facts_of, formula

a, b = symbol("a"), symbol("b")
trees = dim_trees | condition_trees


@settings(max_examples=300)
@given(trees)
def test_printed_text_has_the_same_value(tree):
    built = build(tree)
    texts = [dims.to_text(built), str(built), dims.to_python(built, lambda x: f"sizes[{x.name!r}]")]
    for code in [compile(text, "<dim>", "eval") for text in texts]:
        for point, expected in values(tree, GRID[::7]):
            assert eval(code, {"sizes": point, **point}) == expected


@pytest.mark.parametrize(
    "text",
    [
        "sequence_length <= 512",
        "h % 32 == 0",
        "total >= past + seq",
        "a == b",
        "512 - a",
        "2*(a//3) + 1",
        "a > b",
    ],
)
def test_formulas_print_as_they_are_written(text):
    assert dims.to_text(formula(text)) == str(formula(text)) == text


@pytest.mark.parametrize(("m", "n"), [(0, 0), (0, 1), (1, 0), (1, 1), (1, 5), (5, 1), (5, 5)])
def test_a_printed_broadcast_agrees_with_numpy(m, n):
    assert (eval(dims.to_text(dims.broadcast(a, b)), {"a": m, "b": n}),) == np.broadcast_shapes((m,), (n,))


def test_a_name_is_only_text():
    odd = dims.symbol("past + seq; 1/0")
    assert dims.evaluate(dims.mul(odd, 2), {odd: 4}) == 8
    assert dims.to_python(dims.floordiv(odd, 2), lambda _: "d0") == "d0//2"


def test_a_name_that_looks_like_a_formula_is_quoted_for_people_and_bracketed_for_programs():
    total = dims.symbol("past + 1")
    assert [dims.to_text(x) for x in (total, 2 * total)] == ["'past + 1'", "2*'past + 1'"]
    assert [dims.to_stored_text(x) for x in (total, 2 * total)] == ["past + 1", "2*(past + 1)"]
    assert dims.to_text(dims.symbol("x.shape[0]")) == "x.shape[0]"
    assert str(dims.floordiv(total, 2)) == "(past + 1)//2"


def test_substitute_replaces_atoms_and_swaps():
    assert dims.substitute(formula("min(a, 5) + a"), {formula("min(a, 5)"): b}) == dims.add(a, b)
    assert dims.substitute(formula("a//2 + b"), {a: b, b: a}) == formula("b//2 + a")


@given(dim_trees, st.sampled_from(GRID))
def test_resolve_leaves_no_choice(tree, point):
    for _, expected in values(tree, [point]):
        plain = dims.resolve(build(tree), lambda condition: computed(condition, point))
        assert not plain.has(dims.Min, dims.Max, dims.Select, dims.Broadcast)
        assert computed(plain, point) == expected


@given(trees)
def test_pickles_and_copies_are_equal(tree):
    built = build(tree)
    for twin in pickle.loads(pickle.dumps(built)), copy.deepcopy(built):
        assert twin == built
        assert hash(twin) == hash(built)


def test_facts_and_truths_survive_pickling():
    facts, true = pickle.loads(pickle.dumps((facts_of("a < b; c % 4 == 0"), dims.TRUE)))
    assert true is dims.TRUE
    assert facts.proves(formula("a <= b and c % 2 == 0")) is True


@given(dim_trees, dim_trees)
def test_sums_and_products_equal_those_of_sympy(first, second):
    x, y = build(first), build(second)
    assert dims.add(x, y) == x + y
    assert dims.mul(x, y) == sympy.Add(
        *(p * q for p in sympy.Add.make_args(x) for q in sympy.Add.make_args(y))
    )


def test_what_sympy_operators_make_is_accepted():
    assert dims.as_dim((a + 1) * b // 2 + a % 3) == formula("((a + 1)*b)//2 + a % 3")
    assert dims.as_dim(sympy.Max(a, 3) + sympy.ceiling(a / 4)) == formula("max(a, 3) + (a + 3)//4")
    assert dims.all_of((a <= 512) & ~dims.eq(b, 3), True) == formula("a <= 512 and b != 3")
    assert dims.as_dim(np.int64(3)) == 3


@pytest.mark.parametrize("bad", [2.0, "a", None, a / 2, sympy.sqrt(a), dims.TRUE, dims.eq(a, b)])
def test_what_is_not_a_dim_is_refused(bad):
    dims.as_dim(2)  # An equal integer in the cache must not let a float through.
    with pytest.raises(TypeError, match="a dim is an integer"):
        dims.as_dim(bad)


def test_an_open_formula_has_no_python_value():
    with pytest.raises(TypeError, match="a <= 512"):
        bool(dims.le(a, 512))
    with pytest.raises(TypeError):
        int(dims.floordiv(a, 2))
    with pytest.raises(TypeError, match="a condition compares dims"):
        dims.Facts().assume(a)


def test_a_product_of_rounded_up_quotients_is_written_tersely_only_when_long():
    height, width = dims.symbol("height"), dims.symbol("width")
    levels = [dims.mul(dims.ceildiv(height, stride), dims.ceildiv(width, stride)) for stride in (4, 8)]
    assert dims.to_text(levels[0]) == "((height + 3)//4)*((width + 3)//4)"
    text = dims.to_text(total := dims.add(*levels))
    assert text == "(-height//4)*(-width//4) + (-height//8)*(-width//8)"
    for h, w in zip(range(20), range(3, 43, 2), strict=True):
        assert eval(text, {"height": h, "width": w}) == dims.evaluate(total, {height: h, width: w})
