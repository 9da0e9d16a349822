"""The least and the greatest of several dims."""

from collections.abc import Iterable, Iterator

from .inequalities import Inequalities
from .intervals import Bounds
from .nodes import Dim, DimLike, Extremum, Max, Min, builds, memoized, order
from .polynomials import Polynomial, polynomial

MAX_COMPARED = 6
"""Up to this many options are compared in pairs. More would take quadratic time."""


@builds(Min)
@memoized
def minimum(first: DimLike, *rest: DimLike) -> Dim:
    return extremum(Min, (first, *rest), Inequalities())


@builds(Max)
@memoized
def maximum(first: DimLike, *rest: DimLike) -> Dim:
    return extremum(Max, (first, *rest), Inequalities())


def extremum(kind: type[Extremum], operands: Iterable[DimLike], known: Bounds) -> Dim:
    """`Min` or `Max` of the operands, less those that are `known` never to be needed."""
    # Options are multiplied by the sign, so that what follows always looks for the greatest.
    best: dict[Polynomial, Polynomial] = {}
    for operand in operands:
        for option in _flattened(polynomial(operand) * kind.sign):
            rival = best.setdefault(option.variable_part, option)
            if option.constant > rival.constant:  # max(x + a, x + b) == x + max(a, b)
                best[option.variable_part] = option

    options = sorted(best.values(), key=lambda option: order((option * kind.sign).dim))
    surest = max(options, key=lambda option: known.interval(option).low)
    floor = known.interval(surest).low
    options = [option for option in options if option is surest or known.interval(option).high > floor]
    if len(options) <= MAX_COMPARED:
        for option in options[::-1]:  # max(x, y) == y, if x <= y
            if any(other is not option and known.nonnegative(other - option) for other in options):
                options.remove(option)
    kept = [(option * kind.sign).dim for option in options]
    return kept[0] if len(kept) == 1 else kind.verbatim(*kept)


def _flattened(p: Polynomial) -> Iterator[Polynomial]:
    """Polynomials whose greatest is `p`: ``k*max(x, y) + c == max(k*x + c, k*y + c)``, if ``k > 0``."""
    atom = p.lone_atom
    if isinstance(atom, Extremum) and p.terms[atom,] * atom.sign > 0:
        for option in atom.options:
            yield from _flattened(polynomial(option) * p.terms[atom,] + p.constant)
    else:
        yield p
