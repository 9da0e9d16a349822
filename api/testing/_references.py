"""Runs a reference function as "agrees" asks: in float64, and in the precision of its arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dimfuse._agreement import assert_agrees, in_float64, on_host
from dimfuse._jit.nesting import flatten, leaves_in
from dimfuse.runtime.arrays import is_array
from dimfuse.shapes.dtypes import BFLOAT16
from dimfuse.shapes.errors import DimfuseError


def with_arrays(change: Callable[[Any], Any], nest: Any) -> Any:
    leaves: list[Any] = []
    return flatten(nest, lambda x: isinstance(x, np.ndarray), leaves).fill(map(change, leaves))


def assert_matches(got: Any, reference: Callable[..., Any], arguments: Sequence[Any]) -> None:
    """`got` has the types of ``reference(*arguments)``, and agrees with it."""
    __tracebackhide__ = True
    # Copies, since a reference may write to its arguments.
    own = reference(*with_arrays(np.array, arguments))
    try:
        wide = reference(*with_arrays(in_float64, arguments))
    except DimfuseError:  # A custom op may take only some types.
        wide = own
    assert_agrees(got, wide, own)
    if any(getattr(x, "dtype", None) is BFLOAT16 for x in leaves_in(arguments)):
        return  # NumPy has no rules of promotion for it, and many of its functions answer in float32.
    for k, (found, wanted) in enumerate(zip(leaves_in(got), leaves_in(own), strict=False)):
        if is_array(wanted) and on_host(found).dtype != on_host(wanted).dtype:
            raise AssertionError(f"result {k} is {on_host(found).dtype}, but must be {on_host(wanted).dtype}")
