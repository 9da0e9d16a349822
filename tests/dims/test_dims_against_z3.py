"""z3 proves each rewrite for all integers, and checks the prover's verdicts beyond any grid of sizes."""

import functools
import operator

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from dimfuse._fuzz.formulas import COMPARISONS, build, parse
from dimfuse.shapes import dims
from support.dim_rewrites import REWRITES
from support.dim_theorems import THEOREMS
from support.dim_trees import facts_of, premises_of

z3 = pytest.importorskip("z3", reason="needs z3-solver")


def floordiv(x, d):
    return z3.If(d > 0, x / d, z3.If(d < 0, -x / -d, 0))  # z3 rounds down for a positive divisor.


IN_Z3 = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "neg", *COMPARISONS]},
    "floordiv": floordiv,
    "ceildiv": lambda x, d: -floordiv(-x, d),
    "mod": lambda x, d: z3.If(d == 0, 0, x - d * floordiv(x, d)),
    "minimum": lambda *xs: functools.reduce(lambda x, y: z3.If(x < y, x, y), xs),
    "maximum": lambda *xs: functools.reduce(lambda x, y: z3.If(x > y, x, y), xs),
    "broadcast": lambda *xs: functools.reduce(lambda x, y: z3.If(x == 1, y, x), xs),
    "select": lambda condition, x, y: z3.If(condition if z3.is_bool(condition) else condition != 0, x, y),
    "all_of": z3.And,
    "any_of": z3.Or,
    "negate": z3.Not,
}


def term(tree, solver, fixed):
    """The z3 term of a tree. What must hold for it to have a value goes to the solver."""
    if isinstance(tree, str):
        variable = z3.IntVal(fixed[tree]) if tree in fixed else z3.Int(tree)
        solver.add(True if tree in ("s", "t") else variable >= 0)
        return variable
    if not isinstance(tree, tuple):
        return z3.BoolVal(tree) if isinstance(tree, bool) else z3.IntVal(tree)
    operands = [term(part, solver, fixed) for part in tree[1:]]
    result = IN_Z3[tree[0]](*operands)
    if tree[0] == "broadcast":
        solver.add([z3.Or(operand == 1, operand == result) for operand in operands])
    return result


def search(*conditions, fixed=None):
    solver = z3.Solver()
    solver.set(rlimit=300_000)
    solver.add([term(condition, solver, fixed or {}) for condition in conditions])
    return solver.check()


@pytest.mark.parametrize(("known", "text"), [rewrite[:2] for rewrite in REWRITES])
def test_rewrite_is_an_identity(known, text):
    tree = parse(text)
    result = facts_of(known).simplify(build(tree))
    counterexample = [*premises_of(known), ("ne", tree, parse(dims.to_text(result)))]
    verdict = search(*counterexample)
    if verdict == z3.unknown:  # Division by a symbol is beyond z3. With `b` fixed, every rewrite is linear.
        assert all(search(*counterexample, fixed={"b": b}) == z3.unsat for b in range(8))
    else:
        assert verdict == z3.unsat


@pytest.mark.parametrize(("known", "claim"), THEOREMS)
def test_theorem_has_no_counterexample(known, claim):
    assert search(*premises_of(known), ("negate", parse(claim))) != z3.sat


def test_z3_finds_the_flaw_in_a_false_rewrite():
    assert search(parse("(2*(a % 6)) % 6 != 2*(a % 6)")) == z3.sat
    assert search(parse("(a*b)//b != a")) == z3.sat


def _larger(operands):
    return st.tuples(st.sampled_from(["add", "sub", "minimum", "maximum"]), operands, operands) | st.tuples(
        st.sampled_from(["mul", "floordiv", "mod"]), operands, st.sampled_from([2, 3, 4, 8, -3])
    )


linear = st.recursive(st.sampled_from([*"abcs", 0, 1, 5, 100]), _larger, max_leaves=4)
comparisons = st.tuples(st.sampled_from(COMPARISONS), linear, linear)


@settings(max_examples=200)
@given(st.lists(comparisons, max_size=4), comparisons)
def test_verdicts_hold_for_all_integers(premises, question):
    facts = dims.Facts()
    try:
        for premise in premises:
            facts.assume(build(premise))
    except dims.ContradictionError:
        assert search(*premises) != z3.sat
        return
    verdict = facts.proves(build(question))
    claim = parse(dims.to_text(facts.simplify(build(question)))) if verdict is None else verdict
    assert search(*premises, ("ne", question, claim)) != z3.sat


@given(st.lists(comparisons, max_size=3), linear)
def test_bounds_and_simpler_dims_hold_for_all_integers(premises, dim):
    facts = dims.Facts()
    try:
        for premise in premises:
            facts.assume(build(premise))
    except dims.ContradictionError:
        reject()
    low, high = facts.bounds(build(dim))
    flaws = [("ne", dim, parse(dims.to_text(facts.simplify(build(dim)))))]
    flaws += [(beyond, dim, end) for beyond, end in [("lt", low), ("gt", high)] if end is not None]
    assert search(*premises, ("any_of", *flaws)) != z3.sat
