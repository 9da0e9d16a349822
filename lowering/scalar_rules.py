"""Identities on single elements that make kernels cheaper and leave results as they are."""

import numpy as np

from ..shapes.dtypes import BOOL, FLOATS, HALVES, INEXACT, DType
from .ir import Apply, Constant, Expr, Load

STEPWISE = frozenset(
    {"eq", "ne", "lt", "le", "gt", "ge", "isinf", "sign", "floor", "ceil", "trunc", "round"}
    | {"floordiv", "truncdiv", "mod", "fmod"}
)
"""Ops whose result can jump when an operand changes in its last bit."""


def apply(op: str, dtype: DType, *operands: Expr) -> Expr:
    if op in STEPWISE or (op == "cast" and dtype not in INEXACT):
        operands = tuple(map(rounded, operands))
    if op == "cast" and operands[0].dtype == dtype:
        return operands[0]
    if op == "pow" and isinstance(exponent := operands[1], Constant):
        return _power(operands[0], exponent.value) or Apply(dtype, op, operands)
    return Apply(dtype, op, operands)


def rounded(value: Expr) -> Expr:
    """A half-precision value as memory would hold it, without the extra bits that a kernel carries."""
    exact = isinstance(value, Load | Constant) or (isinstance(value, Apply) and value.op == "cast")
    return value if exact or value.dtype not in HALVES else Apply(value.dtype, "cast", (value,))


def _power(base: Expr, exponent: float) -> Expr | None:
    dtype = base.dtype
    if exponent == 1:
        return base
    if exponent in (2, 3, 4):
        square = Apply(dtype, "mul", (base, base))
        return square if exponent == 2 else Apply(dtype, "mul", (square, base if exponent == 3 else square))
    if dtype in INEXACT and exponent == 0.5:  # As in NumPy and torch, though pow differs at -0 and -inf.
        return Apply(dtype, "sqrt", (base,))
    if dtype in INEXACT and exponent == -1:
        return Apply(dtype, "div", (Constant.of(1, dtype), base))
    return None


def multiply_add(op: str, left: Expr, right: Expr, fusible: tuple[bool, bool]) -> Expr:
    """``left + right`` or ``left - right``, with one rounding fewer if a `fusible` side is a product.

    The compiler is never left to do this. It would turn ``x*c - max(x*c)`` into an fma whose result is not
    0 at the maximum, so a product that is used twice must be rounded the same way both times. So must two
    that have a factor in common, as in ``x*c - max(x)*c``.
    """
    dtype = left.dtype
    if not _factors(left).isdisjoint(_factors(right)):
        return Apply(dtype, op, (left, right))
    for product, other, may_fuse in zip((left, right), (right, left), fusible, strict=True):
        if may_fuse and dtype in FLOATS and isinstance(product, Apply) and product.op == "mul":
            first, second = product.operands
            if op == "sub" and product is right:
                first = Apply(dtype, "neg", (first,))
            elif op == "sub":
                other = Apply(dtype, "neg", (other,))
            return Apply(dtype, "fma", (first, second, other))
    return Apply(dtype, op, (left, right))


def _factors(value: Expr) -> set[Expr]:
    while isinstance(value, Apply) and value.op == "neg":
        value = value.operands[0]
    return set(value.operands) if isinstance(value, Apply) and value.op == "mul" else set()


def identity(kind: str, dtype: DType) -> Constant:
    """What a reduction gives over no elements."""
    if kind in ("sum", "prod"):
        return Constant.of(kind == "prod", dtype)
    if dtype == BOOL:
        return Constant.of(kind == "min", dtype)
    if dtype in FLOATS:
        return Constant.of(np.inf if kind == "min" else -np.inf, dtype)
    return Constant.of(np.iinfo(dtype).max if kind == "min" else np.iinfo(dtype).min, dtype)
