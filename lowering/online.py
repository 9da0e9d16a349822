"""Save a pass over rows that are too long to hold, by making a second reduction independent of the first.

    sum(exp(x - c))  =  total * exp(shift - c)          with total = sum(exp(x - shift))
    sum((x - c)**2)  =  spread + count * (mean - c)**2  with spread = sum((x - mean)**2)

Both hold for any `c` that is the same along the row. The second is used only if `c` is made from the mean,
since an infinite `x` gives NaN on its right, and on its left only if `c` is infinite too.
"""

from ..shapes.dtypes import FLOAT32, FLOATS, HALVES, widened
from .ir import Apply, Expr, Reduction, Result, Term, rewrite, walk
from .kernel import Nest


def with_fewer_passes(nest: Nest) -> Nest:
    stores = rewrite(nest.stores, _independent_sum)
    states = {term for term in walk(stores) if isinstance(term, Reduction) and term.kind == "exponentials"}

    def shared_peak(term: Term) -> Term:
        if isinstance(term, Result) and term.reduction.kind == "max":
            state = Reduction("exponentials", term.reduction.over, (bare(term.reduction.operands[0]),))
            if state in states:
                return Result(term.dtype, state, "peak")
        return term

    fewer = Nest(nest.axes, tuple(rewrite(stores, shared_peak)))
    return fewer if _passes(fewer) < _passes(nest) else nest


def _passes(nest: Nest) -> int:
    return max(store.level for store in nest.stores)


def _independent_sum(term: Term) -> Term:
    if not (isinstance(term, Result) and term.reduction.kind == "sum" and term.dtype in FLOATS):
        return term
    over, summand, wide = term.reduction.over, bare(term.reduction.operands[0]), widened(term.dtype)
    if not isinstance(summand, Apply) or len(set(summand.operands)) != 1:
        return term
    difference = bare(summand.operands[0])
    if not (isinstance(difference, Apply) and difference.op == "sub"):
        return term
    x, centre = map(bare, difference.operands)
    if centre.axes & over or centre.level <= x.level:
        return term

    def op(name: str, *operands: Expr) -> Expr:
        return Apply(wide, name, operands)

    if summand.op in ("exp", "fast_exp"):
        state = Reduction("exponentials", over, (x,))
        total, shift = Result(wide, state, "total"), Result(wide, state, "shift")
        return Apply(term.dtype, "mul", (total, op("exp", op("sub", shift, centre))))
    if summand.op == "mul" and any(_is_sum_of(part, x) for part in walk([centre])):
        state = Reduction("moments", over, (x,))
        count, mean, spread = (Result(wide, state, field) for field in ("count", "mean", "spread"))
        distance = op("sub", mean, centre)
        return Apply(term.dtype, "fma", (op("mul", count, distance), distance, spread))
    return term


def _is_sum_of(term: Term, x: Expr) -> bool:
    return isinstance(term, Reduction) and term.kind == "sum" and bare(term.operands[0]) is x


def bare(value: Expr) -> Expr:
    """`value` without the changes of type that leave a register as it is."""
    while isinstance(value, Apply) and (
        value.op == "narrow"
        or (value.op == "cast" and value.dtype == FLOAT32 and value.operands[0].dtype in HALVES)
    ):
        value = value.operands[0]
    return value
