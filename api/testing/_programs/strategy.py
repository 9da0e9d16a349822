"""Random programs as a strategy. The rest of this package serves `dimfuse fuzz` too, without Hypothesis."""

from collections.abc import Iterable

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from dimfuse.shapes.dtypes import ORDERED
from dimfuse.shapes.errors import InputError

from .._drawing import drawn
from .._requests import as_dtype, as_integer
from .growing import USUAL_TYPES, Grower
from .program import Program


def programs(
    *,
    calls: int = 3,
    max_lines: int = 14,
    max_elements: int = 40_000,
    dtypes: Iterable[DTypeLike] | None = None,
) -> st.SearchStrategy[Program]:
    """NumPy programs of views, gathers, elementwise ops, reductions, scans, sorts and matrix products.

    Each has `calls` calls of different sizes and layouts, with inputs of the types in `dtypes`. No tensor has
    more than `max_elements`.
    """
    if dtypes is not None and (isinstance(dtypes, str) or not np.iterable(dtypes)):
        raise InputError(f"dtypes must be a list of types, got {dtypes!r}")
    types = USUAL_TYPES if dtypes is None else tuple(map(as_dtype, dtypes))
    if not types or not ORDERED.issuperset(types):
        raise InputError(f"the inputs of programs are floats, integers or bools, got {list(map(str, types))}")
    counts = {"calls": calls, "max_lines": max_lines, "max_elements": max_elements}
    calls, max_lines, max_elements = (as_integer(name, count, 1) for name, count in counts.items())
    return drawn(Grower(calls, max_lines, max_elements, types).program)
