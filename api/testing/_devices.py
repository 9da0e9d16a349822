"""Where a check runs: on any device of `jit`, or on the imitation of a GPU."""

from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.imitation import ImitationDevice, missing_tools
from dimfuse.runtime.selection import DeviceChoice
from dimfuse.shapes.errors import DeviceError


def device_of(request: DeviceLike) -> DeviceLike:
    """A device that is missing raises its error here, and is not taken for a counterexample."""
    if request != "imitation":
        DeviceChoice(request)
        return request
    if reason := missing_tools():
        raise DeviceError(reason)
    return ImitationDevice()
