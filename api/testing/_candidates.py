"""The function that a check is given: compiled, and the plain one that it is held to."""

from collections.abc import Callable
from typing import Any

from dimfuse._jit.function import Function
from dimfuse._model.model import Model
from dimfuse.runtime.device import DeviceLike
from dimfuse.shapes.errors import InputError

from ._devices import device_of
from ._modules import is_module, on_arrays
from ._requests import require_call


def require_traceable(function: Any, count: int) -> None:
    if is_module(function):
        raise InputError(
            "a torch module can only be the reference, of a NumPy function or of its ONNX export"
        )
    require_call("the function", function, count)


def compiled_on(device: DeviceLike, function: Callable[..., Any]) -> Function:
    """A jitted function keeps its passes, and without a `device` its own."""
    if not callable(function) or isinstance(function, Model):
        raise InputError(
            f"this check takes a function, got {type(function).__name__}; did you mean check_model?"
        )
    if not isinstance(function, Function):
        return Function(function, device_of(device))
    return function if device is None else Function(function._function, device_of(device), function._passes)


def reference_of(function: Callable[..., Any], reference: Any, count: int) -> Callable[..., Any]:
    """`reference` as a function of `count` arguments, or else `function` as NumPy runs it."""
    require_traceable(function, count)
    if reference is not None:
        require_call("the reference", reference, count)
        return on_arrays(reference)
    if not isinstance(function, Function):
        return function
    # What `grad` returns is of a subclass, and runs only in a trace.
    return function._function if type(function) is Function else Function(function._function, "cpu")
