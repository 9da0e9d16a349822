"""The kinds of device by name: dimfuse's own, those that are registered, and those of entry points."""

import atexit
import difflib
import os
import re
import threading
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

from ..shapes.errors import DeviceError, DimfuseError
from .interface import Device, SelfExecuting
from .plugins.reentry import IN_PLUGIN

if TYPE_CHECKING:
    from .device import Executor

_ENTRY_POINT_GROUP = "dimfuse.devices"
_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_FAILURES = Exception, SystemExit  # A driver's bindings may call `sys.exit` where they find no hardware.


class UnavailableError(DeviceError):
    """The user named a device correctly, but it does not work here."""

    def __init__(self, label: str, reason: str) -> None:
        super().__init__(label, reason)
        self.label, self.reason = label, reason

    def __str__(self) -> str:
        return f"{self.label} is not usable: {self.reason}"


class Started(NamedTuple):
    device: Device
    executor: "Executor"
    close: Callable[[], None]


class Family:
    """The devices of one name. Its class is loaded, and each device started, once and when first needed."""

    def __init__(self, name: str, load: Callable[[], object], registered: type[Device] | None = None) -> None:
        self.name, self._load, self.registered = name, load, registered
        self._loaded: tuple[type[Device], int] | str | None = None  # With its count, or why it failed.
        self._devices: dict[int, Started | str] = {}  # Each that was asked for, or why it failed.
        self._lock = threading.RLock()
        self._process = os.getpid()
        self.is_loading = self.is_forgotten = False

    def loaded(self) -> tuple[type[Device], int]:
        """The class, and how many devices it has. Raises `UnavailableError`."""
        with self._lock:
            if self._loaded is None:
                self.is_loading = True
                try:
                    cls = _device_class(self._load())
                    self._loaded = cls, _count(cls)
                except _FAILURES as error:
                    self._loaded = reason_of(error)
                finally:
                    self.is_loading = False
        if isinstance(self._loaded, str):
            raise UnavailableError(self.name, self._loaded)
        return self._loaded

    def require(self, index: int) -> type[Device]:
        cls, count = self.loaded()
        if not count:
            raise UnavailableError(self.name, "this machine has none")
        if index >= count:
            last = f"the last is {self.name}:{count - 1}"
            raise DeviceError(f"there is no {self.name}:{index}; {last}")
        return cls

    def started(self, index: int) -> Started:
        """The process's one instance of a device. Raises `UnavailableError` if it cannot start."""
        if (found := self._devices.get(index)) is None:
            if self.is_forgotten:
                raise DeviceError(f"{self.name}:{index} has been closed")
            cls = self.require(index)
            with self._lock:
                if index not in self._devices:
                    try:
                        with IN_PLUGIN:
                            self._devices[index] = _start(cls(index), f"{self.name}:{index}")
                    except _FAILURES as error:
                        self._devices[index] = reason_of(error)
                    self._process = os.getpid()
                found = self._devices[index]
        if isinstance(found, str):
            raise UnavailableError(f"{self.name}:{index}", found)
        return found

    def running(self) -> dict[int, Started]:
        return {index: x for index, x in self._devices.copy().items() if isinstance(x, Started)}

    def close(self) -> None:
        with self._lock:
            running, self._devices = self.running(), {}
        for index, started in running.items() if self._process == os.getpid() else ():  # Not after a fork.
            try:
                started.close()
            except Exception as error:
                message = f"{self.name}:{index} did not close: {reason_of(error)}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)


def _start(device: Device, label: str) -> Started:
    """Give a new device its executor."""
    if isinstance(device, SelfExecuting):
        return Started(device, device.executor(), device.close)
    from .plugins.executor import PluginExecutor

    try:
        executor = PluginExecutor(device, label)
    except Exception:
        device.close()
        raise
    return Started(device, executor, executor.close)


def reason_of(error: BaseException) -> str:
    return str(error) if isinstance(error, DimfuseError) else f"{type(error).__name__}: {error}"


def _device_class(found: object) -> type[Device]:
    if not (isinstance(found, type) and issubclass(found, Device)):
        raise DeviceError(f"expected a subclass of dimfuse.devices.Device, got {found!r}")
    if found.__abstractmethods__:
        raise DeviceError(f"{found.__name__} lacks {', '.join(sorted(found.__abstractmethods__))}")
    return found


def _full_name(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _count(cls: type[Device]) -> int:
    count: object = cls.count()
    if not isinstance(count, Integral) or count < 0:
        raise DeviceError(f"{cls.__name__}.count() returned {count!r}, which is no number of devices")
    return int(count)


def _numpy() -> type[Device]:
    from .numpy_device import NumpyDevice

    return NumpyDevice


def _cuda() -> type[Device]:
    from .cuda import device_class

    return device_class()


BUILT_IN = "cpu", "cuda"
_FAMILIES = {"cpu": Family("cpu", _numpy), "cuda": Family("cuda", _cuda)}


def register(name: str, device: type[Device]) -> None:
    """Make ``device="name"`` and ``"name:N"`` mean this kind of device. Nothing is started."""
    if not (isinstance(name, str) and re.fullmatch(_NAME, name)):
        raise DeviceError(f"a device's name is a letter, and then letters, digits, _, . or -; got {name!r}")
    _device_class(device)
    if (old := _FAMILIES.get(name)) is not None:
        if old.is_loading or old.registered is device:  # An entry point's module may register its class too.
            return
        if old.registered is None or _full_name(old.registered) != _full_name(device):
            raise DeviceError(f"the device name {name!r} is taken")
        unregister(name)  # The class has been defined again, as in a notebook.
    _FAMILIES[name] = Family(name, lambda: device, device)


def unregister(name: str) -> None:
    """Close the devices of a plug-in, and forget it. What was compiled for them can no longer run."""
    if name in BUILT_IN:
        raise DeviceError(f"the device {name!r} is dimfuse's own, and stays")
    (forgotten := family(name)).is_forgotten = True
    forgotten.close()
    _FAMILIES.pop(name, None)


def names() -> list[str]:
    """Every name that `device=` takes. It imports no plug-in."""
    return [*BUILT_IN, *sorted({*_FAMILIES, *_entry_points()} - {*BUILT_IN})]


def family(name: str) -> Family:
    if found := _FAMILIES.get(name):
        return found
    if load := _entry_points().get(name):
        return _FAMILIES.setdefault(name, Family(name, load))
    raise _unknown(name)


def parse(request: str) -> tuple[Family, int | None]:
    """The family and the index, if any, of "name" or "name:N". It imports no plug-in."""
    match = re.fullmatch(f"({_NAME})(?::([0-9]{{1,18}}))?", request) if isinstance(request, str) else None
    if match is None:
        raise _unknown(request)
    return family(match[1]), None if match[2] is None else int(match[2])


def _unknown(request: object) -> DeviceError:
    known = names()
    hint = "".join(f" (did you mean {x!r}?)" for x in difflib.get_close_matches(str(request), known, 1))
    listed = ", ".join(map(repr, known))
    return DeviceError(f"unknown device {request!r}{hint}; use one of {listed}, alone or as 'name:N'")


def _entry_points() -> dict[str, Callable[[], object]]:
    from importlib.metadata import entry_points

    points = list(entry_points(group=_ENTRY_POINT_GROUP))  # From Python 3.12, it is indexed by name only.
    return {point.name: point.load for point in reversed(points)}


@atexit.register
def _close_all() -> None:
    for each in list(_FAMILIES.values()):
        each.close()
