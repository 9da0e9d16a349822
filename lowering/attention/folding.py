"""Drop the parts of a mask that hold everywhere, such as the ``arange(n) >= 0`` of a model that has none."""

import numpy as np

from ...shapes import dims
from ...shapes.dtypes import BOOL, INT64
from ...shapes.registry import op_named, op_names
from ..indexing import Indexing
from ..ir import ORIGIN, Apply, Constant, Expr, Index, Lookup, Position, Term, Variable, rewrite, walk

_NEUTRAL = {"and": True, "or": False, "add": 0, "mul": 1}
_AS_NEGATIVE = {"lt": (1, 0), "le": (1, -1), "gt": (-1, 0), "ge": (-1, -1)}
"""``a op b`` is ``sign*(a - b) + shift < 0``."""


def folded(indexing: Indexing, expr: Expr) -> Expr:
    def rule(term: Term) -> Term:
        if isinstance(term, Index):
            parts = ((_position(indexing, variable), factor) for variable, factor in term.terms)
            return Index.combination(parts, term.constant)
        return (_decided(indexing, term) or _simpler(term)) if isinstance(term, Apply) else term

    (result,) = rewrite([expr], rule)
    assert isinstance(result, Expr)
    return result


def _position(indexing: Indexing, variable: Variable) -> Index:
    """A look-up at a position that is surely in range needs no check."""
    if isinstance(variable, Lookup) and (known := as_index(variable.value)):
        return known if indexing.within(known, variable.bound) else Index.at(variable)
    return Index.at(variable)


def _decided(indexing: Indexing, term: Apply) -> Expr | None:
    """A comparison of positions that their bounds settle."""
    if term.op not in _AS_NEGATIVE or _can_fault(term):
        return None
    left, right = map(as_index, term.operands)
    if not (left and right):
        return None
    sign, shift = map(dims.as_dim, _AS_NEGATIVE[term.op])
    test = Index.combination([(left, sign), (right, dims.neg(sign))], shift)
    answer = indexing.branch(test, Constant.of(True, BOOL), Constant.of(False, BOOL))
    return answer if isinstance(answer, Constant) else None


def _simpler(term: Apply) -> Expr:
    op, operands = term.op, term.operands
    known = [x for x in operands if isinstance(x, Constant)]
    if len(known) == len(operands) and op in op_names() and op != "narrow":
        arrays = (np.asarray(x.value, x.dtype) for x in known)
        return Constant.of(
            op_named(op).evaluate(*arrays, **({"dtype": term.dtype} if op == "cast" else {})), term.dtype
        )
    if op == "where" and isinstance(operands[0], Constant) and not _can_fault(term):
        return operands[1 if operands[0].value else 2]
    if op in _NEUTRAL and (term.dtype == BOOL or op not in ("and", "or")):
        for kept, other in (operands, operands[::-1]):
            if isinstance(other, Constant) and other.value == _NEUTRAL[op]:
                return kept
    if op == "fma" and isinstance(operands[2], Constant) and operands[2].value == 0:
        return _simpler(Apply(term.dtype, "mul", operands[:2]))
    return term


def as_index(x: Expr) -> Index | None:
    """`x` as a sum of positions. Constants are kept small, so that it cannot have wrapped around."""
    if isinstance(x, Constant) and x.dtype == INT64 and abs(x.value) < 2**20:
        return ORIGIN.plus(dims.as_dim(x.value))
    if not (isinstance(x, Apply) and x.dtype == INT64 and x.op in ("add", "sub", "mul")):
        return x.index if isinstance(x, Position) else None
    left, right = map(as_index, x.operands)
    if not (left and right):
        return None
    if x.op != "mul":
        return Index.combination([(left, dims.ONE), (right, dims.as_dim(1 if x.op == "add" else -1))])
    return None if right.terms else Index.combination([(left, right.constant)])


def _can_fault(x: Expr) -> bool:
    return any(isinstance(term, Lookup) for term in walk([x]))
