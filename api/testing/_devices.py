"""Where a check runs: on any device of `jit`, or on the imitation of a GPU."""

from collections.abc import Callable
from typing import Any

from dimfuse._jit.function import Function
from dimfuse._model.model import Model
from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.imitation import ImitationDevice, missing_tools
from dimfuse.runtime.selection import DeviceChoice
from dimfuse.shapes.errors import DeviceError, InputError


def device_of(request: DeviceLike) -> DeviceLike:
    """A device that is missing raises its error here, and is not taken for a counterexample."""
    if request != "imitation":
        DeviceChoice(request)
        return request
    if reason := missing_tools():
        raise DeviceError(reason)
    return ImitationDevice()


def compiled_on(device: DeviceLike, function: Callable[..., Any]) -> Function:
    """A jitted function keeps its passes, and without a `device` its own."""
    if not callable(function) or isinstance(function, Model):
        raise InputError(
            f"this check takes a function, got {type(function).__name__}; did you mean check_model?"
        )
    if not isinstance(function, Function):
        return Function(function, device_of(device))
    return function if device is None else Function(function._function, device_of(device), function._passes)
