"""Elementwise functions of floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..dtypes import BOOL, FLOATS, INEXACT
from .elementwise import define
from .numerics import erf, widening

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": np.exp, "expm1": np.expm1, "erf": erf,
    "log": np.log, "log1p": np.log1p, "log2": np.log2, "log10": np.log10,
    "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint,
}  # fmt: skip
_ON_COMPLEX = {"exp", "log", "sqrt", "rsqrt", "tanh"}

for name, function in _FUNCTIONS.items():
    define(name, widening(function), INEXACT if name in _ON_COMPLEX else FLOATS, arity=1)

define("div", widening(np.divide), INEXACT, arity=2)
define("atan2", widening(np.arctan2), FLOATS, arity=2)
define("isnan", np.isnan, FLOATS, arity=1, returns=BOOL)
define("isinf", np.isinf, FLOATS, arity=1, returns=BOOL)
