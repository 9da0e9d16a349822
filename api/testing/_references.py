"""Runs a reference function as "agrees" asks: in float64, and in the precision of its arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from dimfuse._agreement import in_float64, paired
from dimfuse._jit.nesting import leaves_in
from dimfuse.shapes.dtypes import BFLOAT16, INEXACT

from ._bfloat16 import copy_keeping_type
from ._rounding import assert_agrees_nearby, with_arrays


def assert_matches(got: Any, reference: Callable[..., Any], arguments: Sequence[Any]) -> None:
    """`got` has the types of ``reference(*arguments)``, and agrees with it."""
    __tracebackhide__ = True

    def run(given: Sequence[Any]) -> Any:
        return reference(*with_arrays(copy_keeping_type, given))  # A reference may write to its arguments.

    own = run(arguments)
    try:
        wide = reference(*with_arrays(in_float64, arguments))
    except Exception:  # A custom op, or a library, may take only some types.
        wide = own
    assert_agrees_nearby(got, wide, own, run, arguments)
    # A reference that leaves NumPy's arrays may still answer bfloat16 in float32.
    is_loose = any(getattr(x, "dtype", None) == BFLOAT16 for x in leaves_in(arguments))
    for name, (found, wanted) in paired("the result", got, own):
        if found.dtype != wanted.dtype and not (is_loose and {found.dtype, wanted.dtype} <= INEXACT):
            raise AssertionError(f"{name} is {found.dtype.name}, but must be {wanted.dtype.name}")
