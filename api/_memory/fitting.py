"""The largest size of one dim at which a model fits in some memory."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, SupportsIndex

from sympy import Symbol

from dimfuse.codegen.explain import bytes_text
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition
from dimfuse.shapes.dims.polynomials import polynomial
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.search import TYPICAL_SIZE, find_sizes

Sizes = dict[Symbol, int]

_HUGE = 2**62
_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("ib", 1024), ("b", 1000))
}


class Fit(NamedTuple):
    dim: str
    budget: int
    sizes: dict[str, int]
    """Those of all dims, or of none if `dim` may have any size."""
    is_full: bool
    """Whether memory is what ends it. If not, the model accepts no larger size."""

    @property
    def size(self) -> int | None:
        return self.sizes.get(self.dim)


def as_bytes(amount: object) -> int:
    """A number of bytes, or text such as ``8GiB`` or ``1.5 GB``."""
    if isinstance(amount, SupportsIndex) and 0 <= operator.index(amount) < 2**63:
        return operator.index(amount)
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,18})?) ?([a-z]*)", str(amount).lower())
    if not isinstance(amount, str) or match is None or match[2] not in _UNITS:
        raise InputError(f"expected a number of bytes, or an amount such as 8GiB or 500MB, got {amount!r}")
    return min(int(Fraction(match[1]) * _UNITS[match[2]]), _HUGE)


def largest_fit(
    graph: Graph,
    symbols: Sequence[Symbol],
    fixed: Mapping[Symbol, int],
    varied: Symbol,
    budget: int,
    need: Callable[[Sizes], int],
) -> Fit:
    """Bisects among the sizes that `graph` accepts. Each is planned, so each is in its own case."""
    stated = [x for x in (*graph.assumptions, *graph.constraints) if not x.on_data]
    for x in stated:
        if dims.symbols_of(x.condition) <= fixed.keys() and not dims.holds(x.condition, fixed):
            raise InputError(x.explain_failure(fixed))
    others = {symbol: TYPICAL_SIZE for symbol in symbols if symbol not in fixed and symbol != varied}

    conditions = [dims.ge(varied, 1), *(dims.substitute(x.condition, fixed) for x in stated)]
    isolated = _solutions(conditions, varied)

    def accepted(near: int, at_most: int) -> Sizes | None:
        """The search looks only so far, and a broadcast leaves wide gaps between the sizes that it allows."""
        for start in (near, *(size for size in isolated if size <= at_most)):
            if sizes := find_sizes([dims.le(varied, at_most), *conditions], fixed, {varied: start, **others}):
                return sizes
        return None

    best = accepted(1, _HUGE)
    if best is None:
        raise InputError(f"the model accepts no size of {varied.name!r} beside the sizes that were given")
    if (least := need(best)) > budget:
        raise InputError(
            f"nothing fits in {bytes_text(budget)}: {varied.name!r} is {best[varied]} at least, "
            f"and that needs {bytes_text(least)} with the weights"
        )
    low, high = best[varied], None  # All accepted sizes up to `low` fit, and `high` is one that does not.
    while low < _HUGE if high is None else high - low > 1:
        middle = min(16 * low, _HUGE) if high is None else (low + high) // 2
        sizes = accepted(middle, middle)
        if sizes is not None and sizes[varied] > best[varied]:
            if need(sizes) > budget:
                high = sizes[varied]
                continue
            best = sizes
        low = middle
    found = {} if best[varied] > _HUGE // 2 else {symbol.name: size for symbol, size in best.items()}
    return Fit(varied.name, budget, found, is_full=high is not None)


def _solutions(conditions: Sequence[Condition], symbol: Symbol) -> list[int]:
    """The sizes that the conditions' linear equations single out for `symbol`, the largest first."""
    sides = (polynomial(equation.args[0]) for x in conditions for equation in x.atoms(dims.IsZero))
    roots = {-side.constant // side.terms[symbol,] for side in sides if side.lone_atom == symbol}
    return sorted(roots, reverse=True)
