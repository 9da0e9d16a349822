"""Gradients of elementwise ops. At a kink they are torch's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .complex import magnitude
from .registry import gradient


def _rsqrt(x: Any) -> Any:
    return x.apply("rsqrt")


_SMOOTH: dict[str, Callable[..., Any]] = {
    "exp": lambda g, y, x: g * y,
    "expm1": lambda g, y, x: g * np.exp(x),
    "erf": lambda g, y, x: g * (2 / math.sqrt(math.pi) * np.exp(-(x * x))),
    "log": lambda g, y, x: g / x,
    "log1p": lambda g, y, x: g / (1 + x),
    "log2": lambda g, y, x: g / (x * math.log(2)),
    "log10": lambda g, y, x: g / (x * math.log(10)),
    "sqrt": lambda g, y, x: g / (2 * y),
    "rsqrt": lambda g, y, x: g * (-0.5 * y * y * y),
    "sin": lambda g, y, x: g * np.cos(x),
    "cos": lambda g, y, x: g * -np.sin(x),
    "tan": lambda g, y, x: g * (1 + y * y),
    "asin": lambda g, y, x: g * _rsqrt((1 - x) * (1 + x)),
    "acos": lambda g, y, x: g * -_rsqrt((1 - x) * (1 + x)),
    "atan": lambda g, y, x: g / (1 + x * x),
    "sinh": lambda g, y, x: g * np.cosh(x),
    "cosh": lambda g, y, x: g * np.sinh(x),
    "tanh": lambda g, y, x: g * (1 - y * y),
    "asinh": lambda g, y, x: g * _rsqrt(1 + x * x),
    "acosh": lambda g, y, x: g * (_rsqrt(x - 1) * _rsqrt(x + 1)),
    "atanh": lambda g, y, x: g / ((1 - x) * (1 + x)),
    "div": lambda g, y, a, b: (g / b, -g * (y / b)),
    "mod": lambda g, y, a, b: (g, -g * (a // b)),
    "fmod": lambda g, y, a, b: (g, -g * a.apply("truncdiv", b)),
}
for _op, _formula in _SMOOTH.items():
    gradient(_op, wide=True)(_formula)

gradient("stop_gradient")(lambda g, y, x: None)
gradient("neg")(lambda g, y, x: -g)
gradient("abs")(lambda g, y, x: magnitude(g, y, x) if np.iscomplexobj(x) else g * np.sign(x))
gradient("add")(lambda g, y, a, b: (g, g))
gradient("sub")(lambda g, y, a, b: (g, -g))
gradient("mul")(lambda g, y, a, b: (g * b, g * a))
gradient("where")(lambda g, y, condition, a, b: (None, np.where(condition, g, 0), np.where(condition, 0, g)))
gradient("cast", "narrow")(lambda g, y, x, dtype: g)
gradient("sign", "floor", "ceil", "trunc", "round", "floordiv", "truncdiv")(lambda g, y, *operands: None)


@gradient("atan2", wide=True)
def atan2(g: Any, y: Any, a: Any, b: Any) -> Any:
    square = a * a + b * b
    scaled = g / np.where(square == 0, 1, square)
    return scaled * b, -scaled * a


@gradient("pow", wide=True)
def power(g: Any, y: Any, base: Any, exponent: Any) -> Any:
    """The singular operands are replaced, and not the results: a masked infinity is NaN in the next order."""
    is_flat = exponent == 0
    if exponent.value.type.contents is None:  # A known exponent stays known, and its power a product.
        is_flat = is_flat & (base == 0)
    by_base = exponent * base ** np.where(is_flat, 1, exponent - 1)
    return g * by_base, g * (y * np.log(np.where(base == 0, 1, base)))


@gradient("maximum")
def maximum(g: Any, y: Any, a: Any, b: Any) -> Any:
    share = np.where(a == b, g * 0.5, g)
    return np.where(a < b, 0, share), np.where(b < a, 0, share)


@gradient("minimum")
def minimum(g: Any, y: Any, a: Any, b: Any) -> Any:
    return maximum(g, y, b, a)
