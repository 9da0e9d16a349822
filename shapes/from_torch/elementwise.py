"""ATen's pointwise ops."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from ..dtypes import BOOL, FLOATS, DType
from ..from_numpy import Tensor, Traced
from ..from_numpy.promotion import dtype_of
from .call import Call, is_literal, translates
from .metadata import TORCH_DTYPES, dtype_from_torch


def _core(op: str, call: Call, *operands: Any) -> Tensor:
    first, *rest = call.operands(*operands)
    return first.apply(op, *rest)


def _in_result_type(op: str, call: Call, *operands: Any) -> Tensor:
    """For ops that round a scalar first, as remainders do, or whose result is one of the operands."""
    first, *rest = map(call.cast, operands)
    return first.apply(op, *rest)


def _rounding(op: str, call: Call, x: Tensor) -> Tensor:
    return x.apply(op) if x.dtype in FLOATS else x


def _logical(op: str, call: Call, first: Tensor, *rest: Tensor) -> Tensor:
    return call.cast(first, BOOL).apply(op, *(call.cast(x, BOOL) for x in rest))


def _comparison(op: str, call: Call, a: Tensor, b: Any) -> Tensor:
    dtype = _promoted(a, b)
    return call.cast(a, dtype).apply(op, call.cast(b, dtype))


def _promoted(a: Tensor, b: Any) -> DType:
    """Ask torch, in whose rules numbers yield to 0-d tensors, and those to other tensors."""

    def stand_in(x: Any) -> Any:
        if isinstance(x, Tensor):
            return torch.empty((1,) * min(x.ndim, 1), dtype=TORCH_DTYPES[x.dtype], device="meta")
        return dtype_of(x).type(0).item()

    return dtype_from_torch(torch.result_type(stand_in(a), stand_in(b)))


def _register(family: Callable[..., Tensor], table: dict[str, str]) -> None:
    for op, overloads in table.items():
        translates(overloads)(partial(family, op))


def _same_names(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


def _binary(name: str) -> str:
    """The names that overloads on tensors and numbers go by; no op has all four."""
    return f"{name}.Tensor {name}.Scalar {name}.Scalar_Tensor {name}.Tensor_Scalar"


_register(_core, _same_names("neg exp expm1 log log1p log2 log10 sqrt rsqrt erf sigmoid"))
_register(_core, _same_names("sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"))
_register(_core, {"not": "bitwise_not", "floordiv": "floor_divide floor_divide.Scalar"})
_register(_core, {"pow": "pow.Tensor_Tensor pow.Scalar"})
_register(_core, {op: f"{_binary(f'bitwise_{op}')} {_binary(f'__{op}__')}" for op in ("and", "or", "xor")})
_register(_core, {"shift_left": f"{_binary('bitwise_left_shift')} {_binary('__lshift__')}"})
_register(_core, {"shift_right": f"{_binary('bitwise_right_shift')} {_binary('__rshift__')}"})
_register(_in_result_type, {"mod": _binary("remainder"), "fmod": _binary("fmod")})
_register(_in_result_type, {"maximum": "maximum clamp_min clamp_min.Tensor"})
_register(_in_result_type, {"minimum": "minimum clamp_max clamp_max.Tensor"})
_register(_rounding, _same_names("floor ceil trunc round"))
_register(_logical, {op: f"logical_{op}" for op in ("not", "and", "or", "xor")})
_register(_comparison, {op: _binary(op) for op in ("eq", "ne", "lt", "le", "gt", "ge")})

translates("abs")(lambda call, x: abs(x))
translates("isnan")(lambda call, x: np.isnan(x))
translates("isinf")(lambda call, x: np.isinf(x))
translates("reciprocal")(lambda call, x: 1 / call.cast(x))
translates("relu")(lambda call, x: np.maximum(x, 0))
translates("silu")(lambda call, x: x * x.apply("sigmoid"))
translates("gelu")(lambda call, x, approximate="none": x.apply("gelu", approximate=approximate == "tanh"))
translates("clone _to_copy lift_fresh_copy")(lambda call, x: call.cast(x))
translates("prims::convert_element_type")(lambda call, x, dtype: call.cast(x))
translates("exp2 prims::exp2")(lambda call, x: np.exp2(call.cast(x)))
translates("fmax")(lambda call, x, y: np.fmax(call.cast(x), call.cast(y)))
translates("fmin")(lambda call, x, y: np.fmin(call.cast(x), call.cast(y)))
translates("hypot")(lambda call, x, y: np.hypot(call.wide(x), call.wide(y)))
translates("copy")(lambda call, x, source, non_blocking=False: np.broadcast_to(call.cast(source), call.shape))
translates("where.self")(lambda call, mask, x, y: np.where(mask, call.cast(x), call.cast(y)))
translates(_binary("masked_fill"))(lambda call, x, mask, value: np.where(mask, call.cast(value), x))


def _scaled(call: Call, x: Any, y: Any, alpha: Any) -> tuple[Tensor, Tensor]:
    """The operands of ``x + alpha * y``."""
    if is_literal(alpha, 1):
        x, y = call.operands(x, y)
        return x, y
    x, y, alpha = call.operands(x, y, alpha)
    return x, alpha * y


@translates(_binary("add"))
def add(call: Call, x: Any, other: Any, alpha: Any = 1) -> Any:
    return np.add(*_scaled(call, x, other, alpha))


@translates(_binary("sub"))
def sub(call: Call, x: Any, other: Any, alpha: Any = 1) -> Any:
    return np.subtract(*_scaled(call, x, other, alpha))


@translates(_binary("rsub"))
def rsub(call: Call, x: Any, other: Any, alpha: Any = 1) -> Any:
    return sub(call, other, x, alpha)


@translates(_binary("mul"))
def mul(call: Call, x: Any, other: Any) -> Tensor:
    return _core("and" if call.dtype == BOOL else "mul", call, x, other)


@translates(f"{_binary('div')} {_binary('true_divide')} div.Tensor_mode div.Scalar_mode")
def div(call: Call, x: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    return _core({None: "div", "floor": "floordiv", "trunc": "truncdiv"}[rounding_mode], call, x, other)


@translates("pow.Tensor_Scalar")
def power(call: Call, x: Tensor, exponent: Any) -> Tensor:
    if call.dtype.kind in "iu" and not isinstance(exponent, Traced) and exponent < 0:
        raise call.builder.context.unsupported("torch's own op says what is wrong")
    if is_literal(exponent, -0.5):  # It differs from the power at -0 and at minus infinity.
        return _core("rsqrt", call, x)
    return _core("pow", call, x, exponent)


@translates("round.decimals")
def round_to(call: Call, x: Tensor, *, decimals: int) -> Any:
    return np.round(call.wide(x), decimals)


@translates("sign sgn")
def sign(call: Call, x: Tensor) -> Tensor:
    """Unlike NumPy's, it is 0 at NaN."""
    return x if x.dtype == BOOL else call.cast(x > 0) - call.cast(x < 0)


@translates("clamp clamp.Tensor")
def clamp(call: Call, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else _in_result_type("maximum", call, x, min)
    return x if max is None else _in_result_type("minimum", call, x, max)
