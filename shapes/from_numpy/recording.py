"""Which function records each NumPy call, and how its nodes learn the user's file and line."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

from ..builder import GraphBuilder
from ..errors import UnsupportedError
from ..graph import Source

F = TypeVar("F", bound=Callable[..., Any])

_IMPLEMENTATIONS: dict[object, Callable[..., Any]] = {}
_IS_WITHIN_OP = ContextVar("is_within_op", default=False)


def implements(*functions: object) -> Callable[[F], F]:
    """Register what stands in for `functions`. Its parameters must have NumPy's names and order."""

    def register(implementation: F) -> F:
        _IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def record(builder: GraphBuilder, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Add the nodes of ``function(*args, **kwargs)`` to the graph."""
    name = function.__name__
    implementation = _IMPLEMENTATIONS.get(function)
    if implementation is None:
        raise UnsupportedError(f"dimfuse cannot trace {name} ({user_location()})")
    if kwargs.get("out", ...) is None:
        del kwargs["out"]
    with attributed_to(builder, name):
        try:
            return implementation(*args, **kwargs)
        except TypeError:
            _check_arguments(name, implementation, args, kwargs)
            raise


def _check_arguments(name: str, implementation: Callable[..., Any], args: Any, kwargs: Any) -> None:
    try:
        inspect.signature(implementation).bind(*args, **kwargs)
    except TypeError as error:
        raise UnsupportedError(f"dimfuse cannot trace this {name} ({user_location()}): {error}") from None


@contextmanager
def attributed_to(builder: GraphBuilder, op: str) -> Iterator[None]:
    """Name `op` and the user's line as the source of new nodes.

    What dimfuse calls on its own behalf is a detail of an outer op, and keeps that op's source.
    """
    frame = sys._getframe()
    while frame.f_back and _module_of(frame) in _DISPATCHERS:
        frame = frame.f_back
    is_ours = _module_of(frame).startswith("dimfuse.") and _module_of(frame) not in _ON_USERS_BEHALF
    if is_ours or _IS_WITHIN_OP.get():
        yield
    else:
        with builder.at(Source(op, location=user_location())):
            yield


@contextmanager
def as_one_op() -> Iterator[None]:
    """The block runs the user's formula for an op, whose steps are details of that op too."""
    token = _IS_WITHIN_OP.set(True)
    try:
        yield
    finally:
        _IS_WITHIN_OP.reset(token)


_DISPATCHERS = {"contextlib", __name__, f"{__package__}.tensor", f"{__package__}.scalars"}
_ON_USERS_BEHALF = {"dimfuse.ops", "dimfuse._custom.op"}


def user_location() -> str:
    """``file:line`` of the innermost call from outside dimfuse and NumPy."""
    frame, _ = _user_frame()
    return f"{_cell_name(frame.f_code.co_filename) or frame.f_code.co_filename}:{frame.f_lineno}"


def _cell_name(file: str) -> str | None:
    """``In[3]`` for a notebook's cell, whose file is a temporary name that tells its author nothing."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    named = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file)
    return named[1] if named else None


def warn_user(message: str) -> None:
    warnings.warn(message, stacklevel=_user_frame()[1] + 1)


def _user_frame() -> tuple[FrameType, int]:
    """The user's innermost frame, and how far it is above our caller."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and _module_of(frame).partition(".")[0] in ("dimfuse", "numpy", "contextlib"):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))
