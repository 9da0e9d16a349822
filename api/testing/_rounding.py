"""Tells rounding from a fault.

A result may err twice as much as its reference does. On a few elements, or next to a tie, the error of one
run of the reference is a matter of luck. So a difference counts only if no run on nearby inputs has one
like it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import ml_dtypes
import numpy as np

from dimfuse._agreement import assert_agrees, believed_error, in_float64, paired
from dimfuse._jit.nesting import flatten, leaves_in
from dimfuse.shapes.dtypes import INEXACT, Array

_NEARBY_RUNS = 24


def with_arrays(change: Callable[[Array], Any], nest: Any) -> Any:
    leaves: list[Array] = []
    return flatten(nest, lambda x: isinstance(x, np.ndarray), leaves).fill(map(change, leaves))


def assert_agrees_nearby(
    got: Any, want: Any, own: Any, run: Callable[[Any], Any], inputs: Any, name: str = "the result"
) -> None:
    """As `assert_agrees`, where the reference `own` is ``run(inputs)``."""
    __tracebackhide__ = True
    parts = dict(paired(name, got, want, own))
    for other in chain([own], _nearby(run, inputs)):
        for label, (x, *_) in paired(name, other, want):
            if label in parts:
                found, wanted, reference = parts[label]
                parts[label] = [_excused(found, wanted, x), wanted, reference]
                with suppress(AssertionError):
                    assert_agrees(*parts[label])
                    del parts[label]
        if not parts:
            return
    for label, arrays in parts.items():
        assert_agrees(*arrays, name=label)


def _nearby(run: Callable[[Any], Any], inputs: Any) -> Iterator[Any]:
    if any(isinstance(x, np.ndarray) and x.dtype in INEXACT for x in leaves_in(inputs)):
        random = np.random.default_rng(0)
        for _ in range(_NEARBY_RUNS):
            try:
                result = run(with_arrays(partial(_nudged, random), inputs))
            except Exception:  # A float may stand for a size, or for an index.
                return
            yield result


def _nudged(random: np.random.Generator, x: Array) -> Array:
    if x.dtype not in INEXACT:
        return np.array(x)
    change = float(ml_dtypes.finfo(x.dtype).eps) * random.uniform(-1, 1, x.shape)
    return np.array(in_float64(x) * (1 + change), x.dtype)


def _excused(got: Array, want: Array, other: Array) -> Array:
    """`got`, with the wanted elements wherever `other` is at least half as far from them."""
    if not got.shape == want.shape == other.shape or other.dtype.kind in "OUS":
        return got
    with np.errstate(all="ignore"):
        found, exact, near = (x.astype(np.result_type(in_float64(x), float)) for x in (got, want, other))
        is_believed = np.minimum(abs(found - exact), abs(found - near)) <= believed_error(other.dtype, exact)
        is_excused = (abs(found - exact) <= 2 * abs(near - exact)) & is_believed & np.isfinite(near - exact)
        is_excused |= (found == near) | (np.isnan(found) & np.isnan(near))
        return np.where(is_excused, want.astype(got.dtype), got)
