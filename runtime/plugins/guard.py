"""Stands between dimfuse and a vendor's code. Errors name the device and the call, and calls never nest."""

import contextlib
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ...shapes.errors import DeviceError, DimfuseError
from ..interface import Device
from ..pool import OutOfMemoryError
from ..registry import reason_of
from .reentry import IN_PLUGIN


class Guard:
    """It has the methods of `device`."""

    def __init__(self, device: Device, label: str) -> None:
        self.unguarded, self.label = device, label
        self.is_closed = False
        self._postponed: deque[Callable[[], None]] = deque()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self.call, name, getattr(self.unguarded, name))

    def call(self, what: object, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.is_closed:
            raise DeviceError(f"{self.label} has been closed")
        try:
            with IN_PLUGIN:
                return function(*arguments)
        except DimfuseError:
            raise
        except MemoryError as error:
            raise OutOfMemoryError(f"{self.label} is out of memory in {what}: {reason_of(error)}") from error
        except Exception as error:
            raise DeviceError(f"{self.label} failed in {what}: {reason_of(error)}") from error
        finally:
            self._catch_up()

    def allocate(self, nbytes: int, stream: Any) -> int:
        return self._address(f"allocate({nbytes})", self.unguarded.allocate, nbytes, stream)

    def allocate_pinned(self, nbytes: int) -> int:
        return self._address(f"allocate_pinned({nbytes})", self.unguarded.allocate_pinned, nbytes)

    def free(self, address: int, stream: Any) -> None:
        self._give_back("free", address, stream)

    def free_pinned(self, address: int) -> None:
        self._give_back("free_pinned", address)

    def _give_back(self, method: str, *arguments: Any) -> None:
        """A failure is only a warning, since no call is at fault. Closing has ended all memory."""
        if not IN_PLUGIN.may_enter():
            self._postponed.append(partial(self._give_back, method, *arguments))
        elif not self.is_closed:
            try:
                with IN_PLUGIN:
                    getattr(self.unguarded, method)(*arguments)
            except Exception as error:
                message = f"{self.label} failed in {method}: {reason_of(error)}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _catch_up(self) -> None:
        while self._postponed and IN_PLUGIN.may_enter():
            with contextlib.suppress(IndexError):  # Another thread was first.
                self._postponed.popleft()()

    def _address(self, what: str, function: Callable[..., Any], *arguments: Any) -> int:
        address = self.call(what, function, *arguments)
        if not hasattr(address, "__index__"):
            raise DeviceError(f"{self.label}: {what} must return an integer address, not {address!r}")
        return int(address)
