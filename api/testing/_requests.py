"""Refuses a bad request at once. Later it would be a raw error, or be taken for a counterexample."""

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dimfuse._jit.function import Function
from dimfuse._text import counted
from dimfuse.shapes.dtypes import DType
from dimfuse.shapes.errors import InputError

UNDESCRIBED = 'describe the arguments of the function after it, such as "float32[batch, n]"'


def require_options(options: Mapping[str, object], known: Any) -> None:
    for name, given in options.items():
        if name not in known.__optional_keys__:
            hint = f"a dim goes in ranges={{{name!r}: ...}}, and a keyword argument in functools.partial"
            raise TypeError(f"there is no option {name!r}, only {sorted(known.__optional_keys__)}; {hint}")
        if name in ("ranges", "values"):
            require_mapping(name, given)


def require_mapping(name: str, given: object) -> None:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict by name, got {reprlib.repr(given)}")


def as_integer(name: str, given: object, least: int) -> int:
    if not isinstance(given, int | np.integer) or given < least:
        raise InputError(f"{name} must be an integer of {least} or more, got {given!r}")
    return int(given)


def as_shape(shape: Any) -> tuple[int, ...]:
    sizes = shape if np.iterable(shape) and not isinstance(shape, str) else [shape]
    return tuple(as_integer("each size of a shape", size, 0) for size in sizes)


def as_dtype(dtype: DTypeLike) -> DType:
    try:
        return np.dtype(dtype)
    except TypeError:
        raise InputError(f"{dtype!r} is not an element type") from None


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Not every built-in has a signature.
        return []


def misfit(function: Callable[..., Any], count: int) -> str | None:
    """Why it cannot be called with `count` arguments, if its signature tells."""
    plain = function._function if isinstance(function, Function) else function
    try:
        inspect.signature(plain, follow_wrapped=False).bind(*range(count))  # A wrapper may add arguments.
    except TypeError as error:
        return str(error)
    except ValueError:
        pass
    return None


def require_call(role: str, function: Any, count: int | None = None) -> None:
    """`function` is one, and takes `count` arguments."""
    if not callable(function):
        raise InputError(f"{role} must be a function, got {reprlib.repr(function)}")
    if count is not None and (reason := misfit(function, count)):
        raise InputError(f"{role} cannot be called with {counted(count, 'argument')}: {reason}")


def count_of(arguments: Sequence[Any], at: Any) -> int:
    """How many arguments a check passes to its function."""
    if at is None:
        if not arguments:
            raise InputError(UNDESCRIBED)
        return len(arguments)
    if not isinstance(at, tuple | list):
        raise InputError(f"at must be a tuple of arguments, such as (x,), got {type(at).__name__}")
    return len(at)
