"""ATen's ops along an axis: reductions, running totals and sorting."""

from functools import partial
from typing import Any

import numpy as np

from .. import idioms
from ..from_numpy import Tensor
from ..from_numpy.ordered import order_of
from .call import Call, axes_of, axis_of, translates


def _reduce(op: str, call: Call, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    return call.cast(x).apply(op, axes=axes_of(x, dim), keepdims=keepdim)


translates("sum sum.dim_IntList prims::sum")(partial(_reduce, "sum"))
translates("prod prod.dim_int")(partial(_reduce, "prod"))
translates("mean mean.dim")(partial(_reduce, "mean"))
translates("amax max")(partial(_reduce, "max"))
translates("amin min")(partial(_reduce, "min"))
translates("logsumexp")(partial(_reduce, "logsumexp"))


def _quantify(function: Any, call: Call, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    # These alone take an empty list of dims at its word.
    return function(x, () if dim == [] else axes_of(x, dim), keepdims=keepdim)


translates("any any.dim any.dims")(partial(_quantify, np.any))
translates("all all.dim all.dims")(partial(_quantify, np.all))


def _position(function: Any, call: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return function(x, None if dim is None or x.ndim == 0 else axis_of(x, dim), keepdims=keepdim)


translates("argmax")(partial(_position, np.argmax))
translates("argmin")(partial(_position, np.argmin))


def _extreme(op: str, function: Any, call: Call, x: Tensor, dim: int, keepdim: bool = False) -> Any:
    return _reduce(op, call, x, dim, keepdim), _position(function, call, x, dim, keepdim)


translates("max.dim")(partial(_extreme, "max", np.argmax))
translates("min.dim")(partial(_extreme, "min", np.argmin))


@translates("var.correction")
def var(call: Call, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Tensor:
    return x.var(axes_of(x, dim), ddof=1 if correction is None else correction, keepdims=keepdim)


@translates("std.correction")
def std(call: Call, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Tensor:
    return var(call, call.wide(x), dim, correction=correction, keepdim=keepdim).apply("sqrt")


@translates("var_mean.correction")
def var_mean(call: Call, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return var(call, x, dim, correction=correction, keepdim=keepdim), _reduce("mean", call, x, dim, keepdim)


@translates("std_mean.correction")
def std_mean(call: Call, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return std(call, x, dim, correction=correction, keepdim=keepdim), _reduce("mean", call, x, dim, keepdim)


@translates("linalg_vector_norm")
def vector_norm(call: Call, x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Any:
    return np.linalg.vector_norm(call.cast(x), axis=axes_of(x, dim), keepdims=keepdim, ord=ord)


def _running(op: str, call: Call, x: Tensor, dim: int) -> Tensor:
    return call.cast(x).apply(op, axis=axis_of(x, dim)) if x.ndim else x


for _op in ("cumsum", "cumprod", "logcumsumexp"):
    translates(_op)(partial(_running, _op))


@translates("topk")
def topk(call: Call, x: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Ties keep their order, which torch allows but does not promise."""
    line, axis = x if x.ndim else x[None], axis_of(x, dim)
    order = order_of(line, axis, descending=largest)
    if k is not None:
        order = order.apply("slice", axis=axis, start=0, step=1, size=k)
    values = Tensor(
        call.builder, idioms.take_along_axis(call.builder, line.value, order.value, axis, wrap=False)
    )
    return values.reshape(call.shape), order.reshape(call.shape)


@translates("sort sort.stable")
def sort(
    call: Call, x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> Any:
    return topk(call, x, None, dim, descending)
