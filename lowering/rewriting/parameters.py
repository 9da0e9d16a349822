"""How the parameters of a replacement or a condition line up with those of the pattern."""

import inspect
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

import numpy as np

from ...shapes.errors import TraceError

Function = Callable[..., Any]


def required(function: Function, role: str) -> tuple[str, ...]:
    """The positional parameters that have no default."""
    return tuple(x.name for x in _signature(function, role).parameters.values() if _is_required(x))


def adapted(function: Function, names: Sequence[str], role: str) -> Function:
    """It may take some of the pattern's parameters by their names, or all of them under other names.

    Then a name that the two share must have the same place in both: one of them may be misspelt.
    """
    signature = _signature(function, role)
    declared = [x for x in signature.parameters.values() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
    named = [x for x in declared if x.name in names]
    others = [x for x in signature.parameters.values() if x not in named]
    may_take_more = any(x.kind is x.VAR_POSITIONAL or _is_optional_input(x) for x in others)
    is_by_name = not any(map(_is_required, others)) and (len(named) == len(names) or not may_take_more)
    if is_by_name and not isinstance(function, np.ufunc):

        def by_name(*values: Any) -> Any:
            bound = signature.bind_partial()
            bound.arguments.update((x.name, values[names.index(x.name)]) for x in named)
            return function(*bound.args, **bound.kwargs)

        return by_name
    is_in_place = isinstance(function, np.ufunc) or all(
        declared.index(x) == names.index(x.name) for x in named
    )
    if not (is_in_place and _accepts(signature, len(names))):
        raise TraceError(f"{role} takes {[x.name for x in declared]}, but its pattern takes {list(names)}")
    return function


def _signature(function: Function, role: str) -> inspect.Signature:
    if isinstance(function, np.ufunc):
        return inspect.Signature([Parameter(x, Parameter.POSITIONAL_ONLY) for x in "xyz"[: function.nin]])
    if not callable(function):
        raise TraceError(f"{role} must be a function, got {function!r}")
    try:
        return inspect.signature(function)
    except ValueError:
        raise TraceError(f"{role} has no signature; wrap it in a lambda") from None


def _is_required(x: Parameter) -> bool:
    return x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD


def _is_optional_input(x: Parameter) -> bool:
    """As the `bias` of a custom op or of a layer is."""
    return x.default is None and x.kind <= x.POSITIONAL_OR_KEYWORD


def _accepts(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True
