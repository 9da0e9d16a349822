"""What NumPy has no name for or never hands to a traced array, and Paddle's ops with Paddle's meaning.

Every function works on plain NumPy arrays too, so a function under `jit` also runs without it.
"""

import builtins
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from dimfuse._jit.control import cond, while_loop
from dimfuse._jit.function import Function
from dimfuse._mesh.eager import run as on_mesh
from dimfuse.shapes import idioms, layers
from dimfuse.shapes.dtypes import INEXACT
from dimfuse.shapes.from_numpy import Tensor, creation
from dimfuse.shapes.from_numpy.promotion import as_tensor, builder_of, computable, dtype_of, lift
from dimfuse.shapes.from_numpy.recording import attributed_to
from dimfuse.shapes.from_numpy.scalars import is_size, plain_dims
from dimfuse.shapes.from_numpy.tracing import active_builder
from dimfuse.shapes.placed import Placed
from dimfuse.shapes.registry import op_named

__all__ = [
    "all",
    "any",
    "arange",
    "argsort",
    "bce_loss",
    "channel_shuffle",
    "clip",
    "complex",
    "cond",
    "cross_entropy_with_softmax",
    "cumprod",
    "distribute_fpn_proposals",
    "dropout",
    "erf",
    "expand_as",
    "eye",
    "full",
    "gelu",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "min",
    "nonzero",
    "ones",
    "prod",
    "random_normal",
    "random_uniform",
    "reduce_as",
    "rms_norm",
    "rsqrt",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "sort",
    "sum",
    "take",
    "tanhshrink",
    "while_loop",
    "zeros",
]

_Axis = int | tuple[int, ...] | None
_Axes = int | Sequence[int] | None


def arange(start: Any, stop: Any = None, step: Any = 1, *, dtype: DTypeLike | None = None) -> Any:
    """`np.arange`, for integer bounds that may be traced sizes."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if not builtins.all(map(is_size, bounds)):
        raise TypeError(f"arange takes integers or sizes, got {bounds}; scale its result for other steps")
    builder = builder_of(bounds)
    if builder is None:
        return np.arange(*bounds).astype(np.int64 if dtype is None else dtype)
    with attributed_to(builder, "arange"):
        counted = Tensor(builder, idioms.arange(builder, *plain_dims(bounds)))
        return counted if dtype is None else counted.astype(computable(dtype))


def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None) -> Any:
    """`np.full`, for a shape and a value that may be traced."""
    builder = builder_of([shape, fill_value])
    if builder is None:
        return np.full(shape, fill_value, dtype)
    with attributed_to(builder, "full"):
        return creation.full(builder, shape, fill_value, dtype)


def zeros(shape: Any, dtype: DTypeLike = np.float64) -> Any:
    """`np.zeros`, for a shape that may hold traced sizes."""
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: DTypeLike = np.float64) -> Any:
    """`np.ones`, for a shape that may hold traced sizes."""
    return full(shape, 1, dtype)


def eye(rows: Any, columns: Any = None, k: Any = 0, dtype: DTypeLike = np.float64) -> Any:
    """`np.eye`, for sizes that may be traced."""
    return (arange(rows)[:, None] + k == arange(rows if columns is None else columns)).astype(dtype)


def take(table: Any, indices: Any, axis: int = 0) -> Any:
    """The slices of `table` at `indices`. Unlike ``table[indices]``, only the indices need be traced."""
    builder = builder_of([table, indices])
    if builder is None:
        return np.take(table, indices, axis)
    with attributed_to(builder, "take"):
        return np.take(lift(builder, table), indices, axis)


def erf(x: Any) -> Any:
    """The error function."""
    return _core_op("erf", x)


def rsqrt(x: Any) -> Any:
    """``1 / sqrt(x)``."""
    return _core_op("rsqrt", x)


def sigmoid(x: Any) -> Any:
    """``1 / (1 + exp(-x))``."""
    return _core_op("sigmoid", x)


def gelu(x: Any, approximate: bool = False) -> Any:
    """``x * P(N(0, 1) <= x)``, or with `approximate` its tanh form."""
    return _core_op("gelu", x, approximate=bool(approximate))


def softmax(x: Any, axis: _Axis = -1) -> Any:
    """``exp(x)``, scaled so that it sums to 1 over `axis`."""
    return _core_op("softmax", x, axes=_axes(x, axis))


def log_softmax(x: Any, axis: _Axis = -1) -> Any:
    """The logarithm of `softmax`, without its underflow."""
    return _core_op("log_softmax", x, axes=_axes(x, axis))


def logsumexp(x: Any, axis: _Axis = -1, keepdim: bool = False, *, keepdims: bool = False) -> Any:
    """``log(sum(exp(x)))``, without its overflow."""
    return _core_op("logsumexp", x, axes=_axes(x, axis), keepdims=keepdim or keepdims)


def layer_norm(x: Any, axis: _Axis = -1, *, epsilon: float = 1e-5) -> Any:
    """``(x - mean) / sqrt(variance + epsilon)``, with no scale or shift."""
    return _core_op("layer_norm", x, axes=_axes(x, axis), epsilon=float(epsilon))


def rms_norm(x: Any, axis: _Axis = -1, *, epsilon: float = 1e-6) -> Any:
    """``x / sqrt(mean(x**2) + epsilon)``, with no scale."""
    return _core_op("rms_norm", x, axes=_axes(x, axis), epsilon=float(epsilon))


def random_uniform(shape: Any, *, seed: Any, offset: Any = 0, dtype: DTypeLike = np.float32) -> Any:
    """Numbers from 0 to 1, which is left out. Each pair of `seed` and `offset` has its own, on any device."""
    return _layer(layers.random_uniform, {"seed": seed, "offset": offset}, shape=shape, dtype=dtype)


def random_normal(shape: Any, *, seed: Any, offset: Any = 0, dtype: DTypeLike = np.float32) -> Any:
    """As `random_uniform`, but normal, with mean 0 and deviation 1."""
    return _layer(layers.random_normal, {"seed": seed, "offset": offset}, shape=shape, dtype=dtype)


def dropout(x: Any, p: float = 0.5, *, seed: Any, offset: Any = 0) -> Any:
    """0 where `random_uniform` is below `p`, and elsewhere ``x / (1 - p)``."""
    return _layer(layers.dropout, {"x": x, "seed": seed, "offset": offset}, p=p)


def tanhshrink(x: Any) -> Any:
    """``x - tanh(x)``, without its cancellation near 0."""
    return _layer(layers.tanhshrink, {"x": x})


def complex(real: Any, imag: Any) -> Any:
    """``real + 1j * imag``, but an infinite part stays infinite and a zero keeps its sign."""
    return _layer(layers.complex, {"real": real, "imag": imag})


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """`x` held between two numbers or arrays. An element that equals a bound keeps its gradient."""
    return _layer(layers.clip, {"x": x}, min=min, max=max)


def expand_as(x: Any, y: Any) -> Any:
    """`x` broadcast to the shape of `y`."""
    return _layer(layers.expand_as, {"x": x, "y": y})


def reduce_as(x: Any, target: Any) -> Any:
    """`x` summed down to the shape of `target`, which must broadcast to that of `x`."""
    if isinstance(target, tuple):
        raise TypeError(f"reduce_as takes an array and not a shape; pass zeros({target})")
    return _layer(layers.reduce_as, {"x": x, "target": target})


def channel_shuffle(x: Any, groups: int, data_format: str = "NCHW") -> Any:
    """Images whose channels are taken from `groups` equal groups in turn."""
    return _layer(layers.channel_shuffle, {"x": x}, groups=groups, data_format=data_format)


def sum(
    x: Any,
    axis: _Axes = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The sum over `axis`; with none, over all axes. Bool and int32 are counted in int64."""
    return _reduce("sum", x, axis, keepdim or keepdims, dtype)


def prod(
    x: Any,
    axis: _Axes = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Any:
    """The product over `axis`; with none, over all axes."""
    return _reduce("prod", x, axis, keepdim or keepdims, dtype)


def mean(x: Any, axis: _Axes = None, keepdim: bool = False, *, keepdims: bool = False) -> Any:
    """The mean along `axis`; with none, along all axes."""
    return _reduce("mean", x, axis, keepdim or keepdims)


def max(x: Any, axis: _Axes = None, keepdim: bool = False, *, keepdims: bool = False) -> Any:
    """The greatest element along `axis`; with none, along all axes."""
    return _reduce("max", x, axis, keepdim or keepdims)


def min(x: Any, axis: _Axes = None, keepdim: bool = False, *, keepdims: bool = False) -> Any:
    """The least element along `axis`; with none, along all axes."""
    return _reduce("min", x, axis, keepdim or keepdims)


def all(x: Any, axis: _Axes = None, keepdim: bool = False, *, keepdims: bool = False) -> Any:
    """Whether no element is 0 along `axis`; with none, along all axes."""
    return _reduce("all", x, axis, keepdim or keepdims)


def any(x: Any, axis: _Axes = None, keepdim: bool = False, *, keepdims: bool = False) -> Any:
    """Whether some element is not 0 along `axis`; with none, along all axes."""
    return _reduce("any", x, axis, keepdim or keepdims)


def cumprod(
    x: Any, dim: int | None = None, dtype: DTypeLike | None = None, *, axis: int | None = None
) -> Any:
    """Running products along `dim`, or `axis`; with neither, of all elements as one vector."""
    if dim is not None and axis is not None:
        raise TypeError("cumprod takes dim or axis, not both")
    return _layer(layers.cumprod, {"x": x}, dim=axis if dim is None else dim, dtype=dtype)


def sort(x: Any, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """`x` in the order of `argsort`."""
    return _layer(layers.sort, {"x": x}, axis=axis, descending=descending)


def argsort(x: Any, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """The places of the elements in sorted order. Ties keep their order, whatever `stable` is."""
    return _layer(layers.argsort, {"x": x}, axis=axis, descending=descending)


def nonzero(x: Any, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not 0: a row for each element, or a vector for each axis."""
    rows = _layer(layers.nonzero, {"x": x})
    return tuple(rows.T) if as_tuple else rows


def cross_entropy_with_softmax(
    logits: Any,
    label: Any,
    soft_label: bool = False,
    use_softmax: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Any, Any]:
    """The softmax, and the loss. The loss has size 1 on `axis`, and so do hard labels that have it."""
    options = {
        "soft_label": soft_label,
        "use_softmax": use_softmax,
        "ignore_index": ignore_index,
        "axis": axis,
    }
    softmax, loss = _layer(layers.cross_entropy_with_softmax, {"logits": logits, "label": label}, **options)
    return softmax, loss


def bce_loss(input: Any, label: Any) -> Any:
    """The binary cross entropy of each probability, with no logarithm below -100."""
    return _layer(layers.bce_loss, {"input": input, "label": label})


def sigmoid_cross_entropy_with_logits(
    x: Any, label: Any, pos_weight: Any = None, normalize: bool = False, ignore_index: int = -100
) -> Any:
    """``(1 - label)*x + pos_weight*log(1 + exp(-x))``; `normalize` divides by the labels that count."""
    arrays = {"x": x, "label": label, "pos_weight": pos_weight}
    return _layer(
        layers.sigmoid_cross_entropy_with_logits, arrays, normalize=normalize, ignore_index=ignore_index
    )


def distribute_fpn_proposals(
    fpn_rois: Any,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Any = None,
) -> Any:
    """The boxes of each level, the index that restores their order, and `rois_num` for each level."""
    return _layer(
        layers.distribute_fpn_proposals,
        {"fpn_rois": fpn_rois, "rois_num": rois_num},
        min_level=min_level,
        max_level=max_level,
        refer_level=refer_level,
        refer_scale=refer_scale,
        pixel_offset=pixel_offset,
    )


def _reduce(op: str, x: Any, axis: _Axes, keepdim: bool, dtype: DTypeLike | None = None) -> Any:
    axes = None if axis is None else tuple(np.ravel(axis).tolist())
    return _layer(layers.reduce, {"x": x}, op=op, axis=axes, keepdim=keepdim, dtype=dtype)


def _layer(formula: Callable[..., Any], arrays: dict[str, Any], **options: Any) -> Any:
    """Record a formula on tensors. If nothing is traced, compile it for the CPU and run it."""
    given = {name: x for name, x in arrays.items() if x is not None}
    if (first := next(iter(arrays))) not in given:
        raise TypeError(f"{first} must be an array, got None")
    options = {name: _plain(x) for name, x in options.items()}
    builder = builder_of([*given.values(), *options.values()])
    if builder is None and builtins.any(isinstance(x, Placed) for x in given.values()):
        if (builder := active_builder()) is None:
            return on_mesh(_of_tensors, formula, **given, **options)
    elif builder is None:
        return _on_cpu(formula)(**{name: np.asarray(x) for name, x in given.items()}, **options)
    with attributed_to(builder, options.get("op", formula.__name__)):
        return formula(**{name: lift(builder, x) for name, x in given.items()}, **options)


def _plain(option: Any) -> Any:
    """NumPy's scalars as Python's. A compiled function would take them for arrays."""
    if type(option) in (tuple, list):
        return type(option)(map(_plain, option))
    return option.item() if isinstance(option, np.generic) else option


@cache
def _on_cpu(formula: Callable[..., Any]) -> Function:
    return Function(partial(_of_tensors, formula), "cpu")


def _of_tensors(formula: Callable[..., Any], /, **arguments: Any) -> Any:
    arrays = {name: arguments.pop(name) for name, x in list(arguments.items()) if isinstance(x, Tensor)}
    return _layer(formula, arrays, **arguments)


def _axes(x: Any, axis: _Axis) -> tuple[int, ...]:
    """A 0-d array accepts the axis 0 or -1."""
    rank = np.ndim(x)
    axes = range(rank) if axis is None else sorted(normalize_axis_tuple(axis, rank or 1))
    return tuple(axes) if rank else ()


def _core_op(op: str, x: Any, **attributes: Any) -> Any:
    """Record or evaluate an op on floats. Integers become float64."""
    dtype = dtype_of(x) if dtype_of(x) in INEXACT else np.dtype(np.float64)
    builder = builder_of([x])
    if isinstance(x, Placed):
        floats = x if dtype_of(x) == dtype else np.astype(cast(Any, x), dtype)
        return _layer(_apply, {"x": floats}, op=op, **attributes)
    if builder is None and dtype.kind == "c":  # Only a trace knows which ops accept it.
        return _layer(_apply, {"x": x}, op=op, **attributes)
    if builder is None:
        return op_named(op).evaluate(np.asarray(x, dtype), **attributes)
    with attributed_to(builder, op):
        return as_tensor(x, dtype).apply(op, **attributes)


def _apply(x: Tensor, op: str, **attributes: Any) -> Tensor:
    return x.apply(op, **attributes)
