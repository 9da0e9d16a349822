"""Dims that are one thing or another: `select` and `broadcast`."""

from .arithmetic import ONE, as_dim
from .conditions import as_condition, negate
from .extrema import maximum, minimum
from .intervals import ALWAYS
from .nodes import (
    Broadcast,
    Condition,
    Dim,
    DimLike,
    IsZero,
    NonNegative,
    NonZero,
    Select,
    Truth,
    builds,
    memoized,
    order,
)
from .polynomials import polynomial


@builds(Select)
@memoized
def select(condition: Condition | bool, a: DimLike, b: DimLike) -> Dim:
    """``a if condition else b``."""
    condition, a, b = as_condition(condition), as_dim(a), as_dim(b)
    if isinstance(condition, Truth) or a == b:
        return a if a == b or condition else b
    if isinstance(condition, NonZero):
        return select(negate(condition), b, a)
    if isinstance(condition, IsZero | NonNegative):
        tested, gap = polynomial(condition.args[0]), polynomial(a) - polynomial(b)
        if isinstance(condition, IsZero):
            if not gap.divide(tested)[1]:  # Where the condition holds, a == b.
                return b
        elif gap in (tested, tested + 1):  # The condition is a >= b, or a > b.
            return maximum(a, b)
        elif -gap in (tested, tested + 1):
            return minimum(a, b)
    return Select.verbatim(condition, a, b)


@builds(Broadcast)
@memoized
def broadcast(*sizes: DimLike) -> Dim:
    """The size that axes of these sizes broadcast to. The caller must require that they do."""
    options: set[Dim] = set()
    for size in map(as_dim, sizes):
        options.update(size.args if isinstance(size, Broadcast) else [size])
    kept = sorted(options - {ONE}, key=order)
    # A size that cannot be 1 is the result. A number, which sorts last, is the best of these.
    if certain := [size for size in kept if _never_one(size)]:
        return certain[-1] if certain[-1].is_Integer else certain[0]
    return Broadcast.verbatim(*kept) if len(kept) > 1 else kept[0] if kept else ONE


@memoized
def _never_one(size: Dim) -> bool:
    p = polynomial(size)
    return not ALWAYS.interval(p).includes(1) or (p.constant - 1) % (p.stride or 1) != 0
