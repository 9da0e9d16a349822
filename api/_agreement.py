"""The one meaning of "agrees"."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from dimfuse.runtime.arrays import is_array, to_host
from dimfuse.shapes.dtypes import COMPLEX, FLOAT64, HALVES, INEXACT, Array, DType, real_of

_HALF_ROUNDINGS = 16
"""The most that a half-precision reference is believed to lose. NumPy adds 4096 bfloat16 ones up to 256."""


def assert_agrees(got: Any, want: Any, /, *references: Any, name: str = "the result") -> None:
    """The error of `got` against `want` is at most twice that of the `references`, or 1e-5 relative.

    `want` is the result of the same program in float64, and `references` are its results in the precision of
    `got`. Each is an array, or tuples, lists and dicts of them. Integers and shapes must be equal.
    """
    __tracebackhide__ = True
    for label, (found, wanted, *others) in paired(name, got, want, *references):
        _assert_array_agrees(found, wanted, others, label)


def paired(name: str, got: Any, want: Any, *references: Any) -> Iterator[tuple[str, list[Array]]]:
    """For each array of `want`: its name, and what each argument has there. `got` must be nested alike."""
    __tracebackhide__ = True
    if isinstance(want, Mapping):
        if not isinstance(got, Mapping) or got.keys() != want.keys():
            raise AssertionError(f"{name} must be a dict of {list(want)}, got {_outline(got)}")
        for key in want:
            yield from paired(f"{name}[{key!r}]", *(x[key] for x in (got, want, *references)))
    elif isinstance(want, tuple | list):
        if not hasattr(got, "__len__") or isinstance(got, Mapping) or len(got) != len(want):
            raise AssertionError(f"{name} must have {len(want)} parts, got {_outline(got)}")
        for k, parts in enumerate(zip(got, want, *references, strict=True)):
            yield from paired(f"{name}[{k}]", *parts)
    else:
        yield name, list(map(on_host, (got, want, *references)))


def on_host(x: Any) -> Array:
    """An array of any library, or a number, as a NumPy array."""
    x = x.detach() if hasattr(x, "detach") else x
    return np.asarray(to_host(x) if is_array(x) and not isinstance(x, np.ndarray | np.generic) else x)


def in_float64(x: Any) -> Any:
    """`x`, with twice the precision or more if it is an array of floats."""
    return x.astype(wide_type(x.dtype)) if isinstance(x, np.ndarray | np.generic) else x


def wide_type(dtype: DType) -> DType:
    return np.dtype(np.complex128) if dtype in COMPLEX else FLOAT64 if dtype in INEXACT else dtype


def _assert_array_agrees(got: Array, want: Array, references: Sequence[Array], name: str) -> None:
    __tracebackhide__ = True
    # Rounding may change a size that depends on values, so a reference may have the only comparable shape.
    alike = [x for x in (want, *references) if x.shape == got.shape]
    if not alike:
        raise AssertionError(f"{name} has the shape {got.shape}, but must have {want.shape}")
    want, *references = alike
    with np.errstate(all="ignore"):
        if got.dtype in INEXACT:
            right, allowed = _close(got, want, references)
        else:
            right, allowed = np.any([got == x for x in alike], axis=0), None
    if not right.all():
        at = tuple(map(int, np.unravel_index(right.argmin(), got.shape)))
        margin = "" if allowed is None else f" to within {allowed[at]:.2g}"
        raise AssertionError(
            f"{name} differs in {np.count_nonzero(~right)} of {got.size} elements of {got.dtype.name}"
            f"{list(got.shape)}: at {list(at)} it is {got[at]}, but must be {want[at]}{margin}"
        )


def _close(got: Array, want: Array, references: Sequence[Array]) -> tuple[Array, Array]:
    """Which elements agree, and the error that each is allowed."""
    limits, wide = ml_dtypes.finfo(got.dtype), np.result_type(wide_type(got.dtype), wide_type(want.dtype))
    found, want = got.astype(wide), want.astype(wide)
    sizes = np.abs(want[np.isfinite(want)])
    relative = 1e-12 if real_of(got.dtype) == FLOAT64 else 1e-5
    # An element that cancelled is judged by the size of a typical one. A result is also rounded once.
    floor = relative * (sizes.mean() if sizes.size else 0) + float(limits.smallest_subnormal)
    allowed = floor + (relative + float(limits.eps) / 2) * np.abs(np.where(np.isfinite(want), want, 0))
    for reference in references:
        own = min(error_of(reference, want), believed_error(reference.dtype, want))
        allowed = np.maximum(allowed, 2 * own)
    right = np.abs(found - want) <= allowed
    for other in (want, want.astype(got.dtype) if wide == wide_type(got.dtype) else want, *references):
        other = other.astype(wide)  # Where it overflows or is NaN, so may `got`.
        right |= ~np.isfinite(other) & ((found == other) | (np.isnan(found) & np.isnan(other)))
    return np.asarray(right), np.asarray(allowed)


def believed_error(dtype: DType, want: Array) -> float:
    """The greatest error that a reference of this type can excuse."""
    if dtype not in HALVES:
        return np.inf
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    return _HALF_ROUNDINGS * float(ml_dtypes.finfo(dtype).eps) * float(largest)


def error_of(found: Array, want: Array) -> float:
    """The greatest difference that is finite."""
    with np.errstate(all="ignore"):
        errors = np.asarray(np.abs(in_float64(found) - want))
    return float(errors[np.isfinite(errors)].max(initial=0))


def _outline(x: Any) -> str:
    if isinstance(x, Mapping):
        return f"one of {list(x)}"
    return f"{len(x)} parts" if isinstance(x, tuple | list) else f"a {type(x).__name__}"
