"""Errors in code that a user gave us to run, each with the place in that code."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .errors import DimfuseError

_LIBRARIES = frozenset({"dimfuse", "numpy", "sympy", "contextlib", "importlib"})


def place_of(function: Callable[..., Any]) -> str:
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)


def raised_at(error: BaseException) -> str | None:
    """The innermost line of the user's that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename}:{line}"
    return None


def described(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return text if isinstance(error, DimfuseError) else f"{type(error).__name__}: {text}".removesuffix(": ")


@contextmanager
def blaming(what: str, function: Callable[..., Any], make: Callable[[str], DimfuseError]) -> Iterator[None]:
    """The block runs `function`, which is `what`. Our errors keep their class; `make` wraps others."""
    try:
        yield
    except DimfuseError as error:
        # An op that calls itself would repeat the line hundreds of times.
        if (place := raised_at(error)) and (line := f"\n  in {what} ({place})") not in str(error):
            error.args = (f"{error}{line}",)
        raise
    except MemoryError:
        raise
    except Exception as error:
        raise make(f"{what} ({raised_at(error) or place_of(function)}) raised {described(error)}") from error
