"""A score as a formula of its product, in the cheapest form: it runs once for every pair of query and key."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...shapes.dtypes import FLOATS, HALVES, DType, widened
from ...shapes.ops.attention import Step, scores_of
from .. import scalar_rules
from ..formula import Formula
from ..indexing import Indexing
from ..ir import Apply, Axis, Constant, Expr, Given, Load, walk
from ..online import bare
from .folding import folded

_LEAST_FACTOR = 1e-6
_MONOTONE = {"add", "sub", "mul", "fma", "neg", "cast", "narrow", "tanh", "quick_tanh", "maximum", "minimum"}


@dataclass(frozen=True, slots=True)
class Scoring:
    indexing: Indexing
    dtype: DType
    """Of the queries."""
    scales: Sequence[Expr]
    steps: Sequence[Step]

    def score(self, places: Sequence[Axis], terms: Sequence[Formula]) -> tuple[Expr, float]:
        """A formula, and a positive factor of it. That is free: the kernel scales its exponent anyway."""
        product: Expr = Given(widened(self.dtype), 0, frozenset(places))
        for scale in self.scales:
            product = _times(product, scale)
        score = scores_of(product, [term.body for term in terms], self.steps, self._step)
        return _without_factor(folded(self.indexing, scalar_rules.apply("cast", product.dtype, score)))

    def _step(self, step: Step, *operands: Expr) -> Expr:
        op, dtype = step.op, step.dtype
        if op == "div" and not operands[1].axes:
            product = _times(_wide(operands[0]), _inverse(operands[1]))
            return Apply(dtype, "narrow", (product,)) if dtype in HALVES else product
        if op == "mul":
            return _times(*operands)
        if op in ("add", "sub"):
            left, right = operands
            return scalar_rules.multiply_add(op, left, right, (_has_product(left), _has_product(right)))
        if op == "tanh" and self.dtype in HALVES and widened(dtype) == widened(self.dtype):
            op = "quick_tanh"
        return scalar_rules.apply(op, dtype, *operands)


def unscaled(x: Formula) -> tuple[Formula, list[Expr]]:
    """Exporters scale the queries and the keys. Scaling their products instead saves a copy of each."""
    match bare(x.body):
        case Apply(op="mul" | "div" as op, operands=(first, second)):
            for rest, number in [(first, second), (second, first)][: 2 if op == "mul" else 1]:
                if not number.axes and _is_stored_as(rest := bare(rest), x.body.dtype):
                    body = rest if rest.dtype == x.body.dtype else Apply(x.body.dtype, "narrow", (rest,))
                    scale = _wide(number) if op == "mul" else _inverse(number)
                    return Formula(x.shape, body, x.nodes), [scale]
    return x, []


def _is_stored_as(x: Expr, dtype: DType) -> bool:
    """Whether it is a load, perhaps with a bias: then it fits `dtype` without its scale too."""
    parts = map(bare, x.operands) if isinstance(x, Apply) and x.op == "add" else [x]
    return any(isinstance(part, Load) and part.dtype == dtype for part in parts)


def is_monotone(score: Expr) -> bool:
    """Whether at each place it only rises, or only falls, with the product."""
    for term in walk([score]):
        if isinstance(term, Apply) and any(varying := [_has_product(x) for x in term.operands]):
            fits = not varying[0] if term.op == "where" else term.op in _MONOTONE and sum(varying) == 1
            if not fits or term.dtype not in FLOATS:
                return False
    return True


def _has_product(x: Expr) -> bool:
    return any(isinstance(term, Given) for term in walk([x]))


def _without_factor(score: Expr) -> tuple[Expr, float]:
    match bare(score):
        case Apply(op="mul", operands=operands):
            for rest, number in (operands, operands[::-1]):
                if outer := _as_factor(number):
                    rest, inner = _without_factor(_wide(rest))
                    return rest, inner * outer
    return score, 1.0


def _times(x: Expr, y: Expr) -> Expr:
    """Two small constant factors become one, as exporters split the scale between queries and keys."""
    match x:
        case Apply(op="mul", operands=(rest, first)) if x.dtype not in HALVES:
            if (a := _as_factor(first)) and (b := _as_factor(y)):
                return Apply(x.dtype, "mul", (rest, Constant.of(a * b, x.dtype)))
    return Apply(x.dtype, "mul", (x, y))


def _as_factor(x: Expr) -> float | None:
    """A positive constant that can be moved about, since it makes nothing overflow or vanish."""
    number = bare(x)
    return number.value if isinstance(number, Constant) and _LEAST_FACTOR < number.value <= 1 else None


def _wide(x: Expr) -> Expr:
    return scalar_rules.apply("cast", widened(x.dtype), x)


def _inverse(x: Expr) -> Expr:
    dtype = widened(x.dtype)
    if isinstance(x, Constant):
        with np.errstate(all="ignore"):
            return Constant.of(1 / np.float64(x.value), dtype)
    return Apply(dtype, "div", (Constant.of(1, dtype), _wide(x)))
