"""The ops that the toy has. dimfuse makes softmax, layer norm and the like of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dimfuse import InputError
from dimfuse.devices import Operation

_TYPES = {"float32", "int32", "int64", "bool"}


def _gather(table: np.ndarray, indices: np.ndarray, *, wrap: bool) -> np.ndarray:
    if indices.max() >= len(table) or indices.min() < -len(table) * wrap:
        raise InputError(f"an index is out of range for {len(table)} rows")
    return np.asarray(table[indices])


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "lt": np.less,
    "eq": np.equal,
    "where": np.where,
    "matmul": np.matmul,
    "gather": _gather,
    "cast": lambda x, dtype: x.astype(dtype),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "slice": lambda x, axis, start, step, size: x.take(start + step * np.arange(size), axis),
    "broadcast_to": lambda x, shape: np.broadcast_to(x, shape),
    "sum": lambda x, axes, keepdims: x.sum(axes, keepdims=keepdims),
    "max": lambda x, axes, keepdims: x.max(axes, keepdims=keepdims),
}


def function_for(operation: Operation) -> Callable[..., Any] | None:
    if any(x.dtype.name not in _TYPES for x in (*operation.inputs, operation.output)):
        return None
    if operation.name == "gather" and len(operation.inputs) > 2:
        return None
    return _FUNCTIONS.get(operation.name)
