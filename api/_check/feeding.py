"""Made-up inputs for a model, at given sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dimfuse.report import Report
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import BOOL, INTEGERS, Array, DType
from dimfuse.shapes.errors import UnsupportedError

FILLS = (1, 0)
"""What to try for integers. Ones suit masks, lengths and most indices; zeros suit offsets and the rest."""


def made_up_inputs(report: Report, sizes: Mapping[dims.Symbol, int], fill: int) -> dict[str, Any]:
    random = np.random.default_rng(list(sizes.values()))
    feeds = {}
    for name, x in report.inputs.items():
        if x.dtype is None or x.shape is None:
            raise UnsupportedError(f"cannot make up the input {name!r}: {x.why_unknown}")
        feeds[name] = _array(x.dtype, [dims.evaluate(dim, sizes) for dim in x.shape], fill, random)
    return feeds


def _array(dtype: DType, shape: list[int], fill: int, random: np.random.Generator) -> Array:
    if dtype in INTEGERS or dtype == BOOL:
        return np.full(shape, fill, dtype)
    if dtype.kind == "O":
        return np.full(shape, str(fill), object)
    # A few numbers are likely to be scales or thresholds. Among many, NonZero and the like need variety.
    few = len(shape) <= 1 and sum(shape) <= 4
    return np.asarray(random.uniform(0.5, 1, shape) if few else random.standard_normal(shape), dtype)
