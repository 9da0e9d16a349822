"""The inputs of a run: those that the user gave, and made-up ones for the rest."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sympy import Symbol

from dimfuse._report.report import Report, program_of, translation_of
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import BOOL, INEXACT, INTEGERS, Array, DType
from dimfuse.shapes.errors import InputError, UnsupportedError
from dimfuse.shapes.from_onnx.values import OptionalValue, SequenceValue
from dimfuse.shapes.graph import Value

from .domains import Domains, plainest

FILLS = (1, 0, None)
"""What to try for integers. Ones suit masks, lengths and most indices, and zeros suit offsets."""
_OPEN_SIZE = 3  # For what an input sequence leaves open.


def sizes_of(report: Report, arrays: Mapping[str, Array], given: Mapping[Symbol, int]) -> dict[Symbol, int]:
    """`given`, and the sizes that `arrays` have."""
    sizes = dict(given)
    for name, array in arrays.items():
        if name not in report.inputs:
            raise InputError(f"the model has no input {name!r}; its inputs are {list(report.inputs)}")
        x = report.inputs[name]
        if x.shape is None:
            continue
        known = tuple(
            sizes.setdefault(dim, n) if dim.is_Symbol else dim
            for dim, n in zip(x.shape, array.shape, strict=False)
        )
        if (x.dtype, len(x.shape), known) != (array.dtype, array.ndim, array.shape):
            raise InputError(
                f"input {name!r} must be {x}, got {array.dtype.name}{list(array.shape)}, at {sizes}"
            )
    return sizes


def made_up_inputs(
    report: Report, sizes: Mapping[Symbol, int], fill: int | None, arrays: Mapping[str, Array] | None = None
) -> dict[str, Any]:
    """Integers are all `fill`. With None, they are what the graph shows to be valid."""
    random = np.random.default_rng(list(sizes.values()))
    # Domains cost another translation, and a model that takes only floats has no use for them.
    is_needed = fill is None and any(x.dtype not in INEXACT for x in report.inputs.values())
    domains = Domains.of_program(program_of(report)).at(sizes, lambda count: 0) if is_needed else {}

    def make(name: str, dtype: DType, shape: tuple[int, ...]) -> Array:
        return _array(dtype, shape, plainest(domains[name]) if name in domains else fill or 0, random)

    return inputs_made_by(make, report, sizes, arrays)


def inputs_made_by(
    make: Callable[[str, DType, tuple[int, ...]], object],
    report: Report,
    sizes: Mapping[Symbol, int],
    arrays: Mapping[str, Array] | None = None,
) -> dict[str, Any]:
    """``make(name, dtype, shape)`` is asked for each tensor, be it an input or an item of one."""
    feeds = dict[str, Any](arrays or {})

    def size_of(dim: dims.Dim | None) -> int:
        return _OPEN_SIZE if dim is None or dims.depends_on_data(dim) else dims.evaluate(dim, sizes)

    for name in report.inputs:
        item: object = translation_of(report).tensors[name]
        match item.content if isinstance(item, OptionalValue) else item:
            case _ if name in feeds:
                pass
            case Value() as x:
                feeds[name] = make(name, x.dtype, tuple(map(size_of, x.shape)))
            case SequenceValue(dtype, length, shape) if shape is not None:
                feeds[name] = [make(name, dtype, tuple(map(size_of, shape))) for _ in range(size_of(length))]
            case _:
                reason = report[name].why_unknown or f"it is a {report[name]}"
                raise UnsupportedError(
                    f"cannot make up the input {name!r}, so give it with --inputs: {reason}"
                )
    return feeds


def _array(dtype: DType, shape: tuple[int, ...], fill: Array | float, random: np.random.Generator) -> Array:
    if dtype in INTEGERS or dtype == BOOL:
        return np.full(shape, fill, dtype)
    if dtype.kind == "O":
        return np.full(shape, str(fill), object)
    # A few numbers are likely to be scales or thresholds. Among many, NonZero and the like need variety.
    few = len(shape) <= 1 and sum(shape) <= 4
    return np.asarray(random.uniform(0.5, 1, shape) if few else random.standard_normal(shape), dtype)
