"""Stands between dimfuse and a vendor's code, so that whatever that raises names the device and the call."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...shapes.errors import DeviceError, DimfuseError
from ..interface import Device
from ..pool import OutOfMemoryError
from ..registry import reason_of


class Guard:
    """It has the methods of `device`."""

    def __init__(self, device: Device, label: str) -> None:
        self.unguarded, self.label = device, label
        self.is_closed = False

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self.call, name, getattr(self.unguarded, name))

    def call(self, what: object, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.is_closed:
            raise DeviceError(f"{self.label} has been closed")
        try:
            return function(*arguments)
        except DimfuseError:
            raise
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.label} is out of memory in {what}: {reason_of(error)}") from error
        except Exception as error:
            raise DeviceError(f"{self.label} failed in {what}: {reason_of(error)}") from error

    def allocate(self, nbytes: int, stream: Any) -> int:
        return self._address(f"allocate({nbytes})", self.unguarded.allocate, nbytes, stream)

    def allocate_pinned(self, nbytes: int) -> int:
        return self._address(f"allocate_pinned({nbytes})", self.unguarded.allocate_pinned, nbytes)

    def free_pinned(self, address: int) -> None:
        if not self.is_closed:  # A call was in flight, and closing has ended its buffer with all else.
            self.call("free_pinned", self.unguarded.free_pinned, address)

    def _address(self, what: str, function: Callable[..., Any], *arguments: Any) -> int:
        address = self.call(what, function, *arguments)
        if not hasattr(address, "__index__"):
            raise DeviceError(f"{self.label}: {what} must return an integer address, not {address!r}")
        return int(address)
