"""A matrix of 4-bit weights that traced code can multiply with."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dimfuse._jit.function import Function
from dimfuse.shapes import int4
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.promotion import builder_of, lift_all
from dimfuse.shapes.from_numpy.recording import user_location
from dimfuse.shapes.graph import Source
from dimfuse.shapes.ops.int4 import BLOCK, MIDDLE, TYPES

_HIGHEST = 15
_DEEPEST_GROUP = 2**30
"""The kernels hold it in 32 bits."""


class _Fields(NamedTuple):
    """As a tuple, it can be an argument of a jitted function."""

    tiles: tuple[Any, ...]
    shape: tuple[int, int]
    group_size: int


class Int4Matrix(_Fields):
    """``x @ matrix`` multiplies by it, in a jitted function or outside.

    Its arrays are laid out for the kernel, in a way that may change: store what `from_packed` takes instead.
    """

    __array_ufunc__ = None  # Arrays then leave `@` to us.

    @staticmethod
    def quantize(weights: Any, group_size: int = 128, *, symmetric: bool = False) -> "Int4Matrix":
        """Round ``[k, n]`` floats to 16 levels, which `group_size` weights of a column share."""
        k, n = _checked_shape(weights, "the weights")
        group_size = checked_group(group_size)
        tiles = _call(_quantized, weights, k=k, n=n, group=group_size, symmetric=symmetric)
        return Int4Matrix(tiles, (k, n), group_size)

    @staticmethod
    def from_packed(packed: Any, scales: Any, zeros: Any = None, *, group_size: int) -> "Int4Matrix":
        """Repack ``uint8[n, k / 2]``, low nibble first. `scales` and uint8 `zeros` are ``[n, groups]``."""
        group_size = checked_group(group_size)
        n, width = _checked_shape(packed, "the packed weights")
        groups = -(-2 * width // group_size)
        for name, table in ("the scales", scales), ("the zeros", scales if zeros is None else zeros):
            if _checked_shape(table, name) != (n, groups):
                raise InputError(f"{name} must have the shape {[n, groups]}, got {list(table.shape)}")
        tables = (scales,) if zeros is None else (scales, zeros)
        tiles = _call(_repacked, packed, *tables, k=2 * width, n=n, group=group_size)
        return Int4Matrix(tiles, (2 * width, n), group_size)

    def dequantize(self) -> Any:
        """The weights that it stands for, as ``[k, n]``."""
        return _call(_weights, *self.tiles, **self._sizes())

    def __rmatmul__(self, x: Any) -> Any:
        return _call(_product, x, *self.tiles, **self._sizes())

    def _refuse(self, other: object) -> Any:
        raise TypeError("the only arithmetic of an Int4Matrix is x @ matrix; dequantize() gives an array")

    __add__ = __radd__ = __mul__ = __rmul__ = __matmul__ = _refuse  # A tuple would join or repeat its fields.

    def __repr__(self) -> str:
        return f"Int4Matrix(shape={self.shape}, group_size={self.group_size})"

    def _sizes(self) -> dict[str, int]:
        return {"k": self.shape[0], "n": self.shape[1], "group": self.group_size}


def checked_group(size: object) -> int:
    if not isinstance(size, int | np.integer) or not 0 < size <= _DEEPEST_GROUP or size % BLOCK:
        raise InputError(f"group_size must be a positive multiple of {BLOCK} up to 2**30, got {size!r}")
    return int(size)


def _checked_shape(x: Any, name: str) -> tuple[int, int]:
    shape = tuple(map(int, getattr(x, "shape", ())))
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{name} must be a matrix that is not empty, got the shape {list(shape)}")
    return shape[0], shape[1]


def _call(formula: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """Record `formula` if an array is traced, and else run it where the arrays are."""
    builder = builder_of(arrays)
    if builder is None:
        on_host = all(isinstance(x, np.ndarray) for x in arrays)
        return _compiled(formula, "cpu" if on_host else None)(*arrays, **options)
    with builder.at(Source(f"int4{formula.__name__}", location=user_location())):
        return formula(*lift_all(*arrays), **options)


@cache
def _compiled(formula: Callable[..., Any], device: str | None) -> Function:
    return Function(lambda *arrays, **options: _call(formula, *arrays, **options), device)


def _product(x: Tensor, *tiles: Tensor, **sizes: int) -> Tensor:
    return x.apply("int4_matmul", *tiles, **sizes)


def _weights(scales: Tensor, *codes: Tensor, **sizes: int) -> Any:
    return np.transpose(scales.apply("int4_weights", *codes, **sizes))


def _quantized(weights: Any, *, k: int, n: int, group: int, symmetric: bool) -> tuple[Tensor, ...]:
    """Zero is always a level, so padding with it changes nothing."""
    _require_type(weights, "the weights")
    span = min(group, k + k % 2)  # A lone group needs only whole bytes.
    rows = np.pad(weights.reshape(k, n).T.astype(np.float32), [(0, 0), (0, -k % span)])
    groups = rows.reshape(n, -(-k // group), span)
    low, high = np.minimum(groups.min(-1), 0), np.maximum(groups.max(-1), 0)
    # Without zeros, the weight of the greatest magnitude gets the level 0, which is 8 steps from the middle.
    exact = np.where(high > -low, high, low) / -MIDDLE if symmetric else high / _HIGHEST - low / _HIGHEST
    scales = exact.astype(weights.dtype)
    steps = np.where(scales == 0, 1, scales).astype(np.float32)
    zeros = np.full_like(steps, MIDDLE) if symmetric else np.clip(np.rint(-low / steps), 0, _HIGHEST)
    levels = np.clip(np.rint(groups / steps[..., None]) + zeros[..., None], 0, _HIGHEST)
    pairs = levels.astype(np.uint8).reshape(n, -1, 2)
    tables = (scales,) if symmetric else (scales, zeros.astype(np.uint8))
    return _repacked(pairs[..., 0] | pairs[..., 1] << 4, *tables, k=k, n=n, group=group)


def _repacked(packed: Any, *tables: Any, k: int, n: int, group: int) -> tuple[Tensor, ...]:
    _require_type(tables[0], "the scales")
    if any(x.dtype != np.uint8 for x in (packed, *tables[1:])):
        raise InputError("the packed weights and their zeros must be uint8")
    rows = packed[:, : -(-k // 2)].reshape(n, -(-k // 2))
    scales, zeros, *_ = *(x.reshape(n, -(-k // group)).value for x in tables), None
    return tuple(Tensor(rows.builder, x) for x in int4.repack(rows.builder, rows.value, scales, zeros, k=k))


def _require_type(x: Tensor, name: str) -> None:
    if x.dtype not in TYPES:
        raise InputError(f"{name} must be float16, bfloat16 or float32, got {x.dtype.name}")
