"""A plug-in's collectives, as a mesh uses them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ..collectives import Collectives
from ..device_array import DeviceArray

if TYPE_CHECKING:
    from .executor import PluginExecutor


class Waiting:
    """It has the methods of `inner`. Each waits, since later calls read the arrays on other streams."""

    def __init__(self, inner: Collectives[DeviceArray], executor: "PluginExecutor", stream: Any) -> None:
        self._inner, self._executor, self._stream = inner, executor, stream
        self._is_open = True

    def __getattr__(self, name: str) -> Callable[..., None]:
        return partial(self._call, name)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._call("close")
            self._executor.put_back(self._stream)

    def _call(self, name: str, *arguments: Any, **named: Any) -> None:
        guard = self._executor.guard
        if all(x.nbytes for x in (*arguments, *named.values()) if isinstance(x, DeviceArray)):
            guard.call(name, lambda: getattr(self._inner, name)(*arguments, **named))
            guard.synchronize_stream(self._stream)
