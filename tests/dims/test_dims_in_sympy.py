"""What stock SymPy does to our formulas keeps their values."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse._fuzz.formulas import GRID, NAMES, build, parse, symbol, values
from dimfuse.shapes import dims
from support.dim_trees import condition_trees, dim_trees, formula

SYMBOLS = a, b, s = [symbol(name) for name in NAMES]
ONE_OF_EACH = [
    "3*((a + 31)//32)",
    "-(s//b)*(a % b) - s % 5",
    "(a//2)*(a//2)",
    "b*min(a, 5) - max(s, b, 2)",
    "1 - broadcast(a, b, s)",
    "a if s > 0 or a == b else b",
    "a <= 5 and (b != 3 or s < 0)",
    "a >= 0",
]
trees = dim_trees | condition_trees


def sizes(point):
    return {symbol(name): size for name, size in point.items()}


def check_lambdify(tree, modules):
    function = sympy.lambdify(SYMBOLS, build(tree), modules)
    for point, expected in values(tree, GRID[::5]):
        assert function(**point) == expected


@pytest.mark.parametrize("modules", [None, "math", "mpmath", "sympy"])
@pytest.mark.parametrize("text", ONE_OF_EACH)
def test_lambdify_of_each_kind(text, modules):
    check_lambdify(parse(text), modules)


@given(trees, st.sampled_from(["math", "numpy"]))
def test_lambdify_on_numbers(tree, modules):
    check_lambdify(tree, modules)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(trees | st.sampled_from(ONE_OF_EACH).map(parse))
def test_lambdify_on_arrays(tree):
    defined = list(values(tree, GRID))
    columns = [np.array([point[name] for point, _ in defined], dtype=np.int64) for name in NAMES]
    result = sympy.lambdify(SYMBOLS, build(tree), "numpy")(*columns)
    assert np.broadcast_to(result, len(defined)).tolist() == [expected for _, expected in defined]


@pytest.mark.parametrize("modules", ["math", "numpy"])
def test_lambdify_of_a_shape_whose_names_are_not_identifiers(modules):
    total, keyword = dims.symbol("past + seq"), dims.symbol("lambda")
    shape = (dims.ceildiv(total, 32), dims.broadcast(total, keyword), dims.floordiv(total, keyword))
    assert sympy.lambdify([total, keyword], shape, modules)(65, 1) == (3, 65, 65)


@given(trees, st.sampled_from(GRID))
def test_each_way_to_substitute(tree, point):
    built, numbers = build(tree), sizes(point)
    assert built.free_symbols == dims.symbols_of(built) <= set(numbers)
    for _, expected in values(tree, [point]):
        assert dims.substitute(built, numbers) == expected
        assert built.xreplace(numbers) == expected
        assert built.subs(numbers) == expected
        assert (bool if dims.is_condition(built) else int)(built.subs(numbers)) == expected
        swapped = built.subs({a: b, b: a}, simultaneous=True)
        assert swapped.subs({a: point["b"], b: point["a"], s: point["s"]}) == expected


@settings(max_examples=60)
@given(dim_trees, st.sampled_from([sympy.expand, sympy.factor, sympy.simplify]))
def test_rearranging_keeps_values(tree, rearrange):
    rearranged = rearrange(build(tree))
    for point, expected in values(tree, GRID[::37]):
        assert rearranged.subs(sizes(point)) == expected


@given(dim_trees, st.sampled_from([2, 6, 16]), st.sampled_from(GRID))
def test_python_operators_keep_values(tree, n, point):
    built = build(tree)
    results = sympy.Tuple(built // n, built % n, (6 * built) % n, built <= n)
    for _, x in values(tree, [point]):
        assert results.subs(sizes(point)) == (x // n, x % n, (6 * x) % n, x <= n)


@pytest.mark.parametrize("size", [2, 3, 600])
def test_conditions_inside_those_of_sympy(size):
    short, three = dims.le(a, 512), dims.eq(a, 3)
    assert short.subs(a, size) == sympy.S(size <= 512)
    assert bool((short & ~three).subs(a, size)) == (size <= 512 and size != 3)
    assert bool((~short | three).subs(a, size)) == (size > 512 or size == 3)
    assert sympy.Piecewise((a, short), (512, True)).subs(a, size) == min(size, 512)


def test_a_notebook_shows_an_extremum():
    assert sympy.latex(formula("b*min(a, 512)")) == r"b \min\left(a, 512\right)"


def test_a_pickle_from_another_process_is_equal():
    """Strings hash differently there, so no hash and no order of a set may travel with a formula."""
    formulas = [formula(text) for text in ONE_OF_EACH]
    echo = "import pickle, sys; pickle.dump(set(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)"
    done = subprocess.run(
        [sys.executable, "-c", echo],
        input=pickle.dumps(formulas),
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        check=True,
    )
    assert pickle.loads(done.stdout) == set(formulas)
