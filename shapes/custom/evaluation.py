"""Runs a custom op in NumPy, and holds its results to the shape rule."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..blame import blaming
from ..dims import TRUE, DimLike
from ..dtypes import BFLOAT16, FLOAT32, Array, DType
from ..errors import InputError, ShapeError
from .definition import call
from .use import Use, fits


def evaluate(use: Use, operands: Sequence[Array]) -> tuple[Array, ...]:
    """`use` has integers for its dims."""
    definition, function = use.definition, use.definition.reference
    assert function
    part = "evaluation" if definition.evaluation else "decomposition"
    with blaming(f"the {part} of {definition.name!r}", function, InputError):
        returned = call(function, use.inputs(list(map(_read_only, operands))), use.attributes())
    parts = tuple(returned) if isinstance(returned, tuple | list) else (returned,)
    if len(parts) != len(use.types) or not all(isinstance(x, np.ndarray | np.generic) for x in parts):
        count = "an array" if use.is_single else f"{len(use.types)} arrays"
        raise ShapeError(f"{definition.title(part, function)} must return {count}, got {returned!r:.80}")
    results = tuple(_as_result(x, dtype) for x, (dtype, _) in zip(parts, use.types, strict=True))
    decided = dict[str, DimLike]()
    for got, (dtype, shape) in zip(results, use.types, strict=True):
        if (got.dtype, got.ndim) != (dtype, len(shape)) or not all(
            fits(size, dim, decided) == TRUE for size, dim in zip(got.shape, shape, strict=True)
        ):
            raise ShapeError(
                f"{definition.title(part, function)} gives {_text(got.dtype, got.shape)}, "
                f"but the shape rule gives {_text(dtype, shape)}"
            )
    return results


def _as_result(x: Any, dtype: DType) -> Array:
    """NumPy answers a product of bfloat16 in float32, which is no fault of the op's."""
    return np.asarray(x, dtype if (x.dtype, dtype) == (FLOAT32, BFLOAT16) else None)


def _read_only(x: Array) -> Array:
    """It may be a weight, an argument of the caller's, or what another node has yet to read."""
    view = x.view()
    view.flags.writeable = False
    return view


def _text(dtype: DType, shape: Sequence[Any]) -> str:
    def dim_text(dim: Any) -> str:
        if not isinstance(dim, tuple):
            return "?" if dim is None else str(dim)
        name, low, high = dim
        return " <= ".join(str(part) for part in (low, name, high) if part is not None)

    return f"{dtype.name}[{', '.join(map(dim_text, shape))}]"
