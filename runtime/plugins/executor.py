"""A plug-in's device, as an executor."""

import contextlib
import threading
import weakref
from collections.abc import Sequence
from typing import Any, cast

from ...shapes.errors import DeviceError, DimfuseError
from ...shapes.signature import Argument
from ..arrays import RESIDENT, Home
from ..collectives import Collectives, Group
from ..constants import Constants
from ..device import Call, Program, Runner
from ..device_array import DeviceArray
from ..interface import Device
from ..operation import Kernel, Operation
from ..pinned import PinnedBuffers
from ..pool import Pool
from .collectives import Waiting
from .flight import PluginRunner
from .guard import Guard
from .placement import Placer
from .reentry import IN_PLUGIN
from .steps import Native, Placement


class PluginExecutor:
    limits = None

    def __init__(self, device: Device, label: str) -> None:
        self.guard = Guard(device, label)
        self._streams: list[Any] = []
        self._idle: list[Any] = []
        self._groups: list[Waiting] = []
        self.pool = Pool(cast(Device, self.guard), label, self.take_stream())
        self.pinned = PinnedBuffers(self.pool.device)
        self._placers: weakref.WeakKeyDictionary[Program, Placer] = weakref.WeakKeyDictionary()
        self._constants: weakref.WeakKeyDictionary[object, Constants] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def resident(self, home: Home) -> Home:
        return Home(RESIDENT, None, self.pool)

    def place(self, program: Program, arguments: Sequence[Argument]) -> Placement:
        with self._lock:
            if program not in self._placers:
                self._placers[program] = Placer(program.graph, self._kernel)
            placer = self._placers[program]
        return placer.place(arguments)

    def prepare(self, call: Call) -> Runner:
        placement = self.place(call.program, call.arguments)
        call.fallbacks.note(self.pool.label, (step.name for step in placement.fallbacks))
        with self._lock:
            constants = self._constants.setdefault(call.owner, Constants(self.pool))
        read = {use.root for step in placement.steps if isinstance(step, Native) for use in step.operands}
        resident = self.resident(call.home)
        return PluginRunner(
            executor=self,
            graph=call.program.graph,
            placement=placement,
            weights={root: constants.copy_of(x) for root, x in placement.constants.items() if root in read},
            homes=[resident if k in call.kept else call.home for k in range(len(placement.outputs))],
        )

    def collectives(self, group: Group) -> Collectives[DeviceArray] | None:
        """The device's own, if it has any. Each of their calls is done when it returns."""
        stream = self.take_stream()
        if (inner := self.guard.collectives(group, stream)) is None:
            self.put_back(stream)
            return None
        self._groups.append(waiting := Waiting(inner, self, stream))
        return cast(Collectives[DeviceArray], waiting)

    def peer_of(self, array: DeviceArray) -> Device | None:
        """The device that holds `array`, if it is of this one's kind."""
        other: object = array.memory.pool.device
        if isinstance(other, Guard) and type(other.unguarded) is type(self.guard.unguarded):
            return None if other.is_closed else other.unguarded
        return None

    def take_stream(self) -> Any:
        """One that has no work, and no other user until it is put back."""
        with contextlib.suppress(IndexError):
            return self._idle.pop()
        self._streams.append(stream := self.guard.create_stream())
        return stream

    def put_back(self, stream: Any) -> None:
        self._idle.append(stream)

    def release(self) -> None:
        """Give the device back all that was made, even what a caller still holds. Nothing runs afterwards."""
        try:
            for group in self._groups:
                group.close()
            self._wait()
            self.pool.close()
            self.pinned.clear()
            self._wait()
            for stream in self._streams:
                self.guard.destroy_stream(stream)
        finally:
            self.pool.live.clear()
            self.guard.is_closed = True

    def close(self) -> None:
        try:
            self.release()
        finally:
            with IN_PLUGIN:
                self.guard.unguarded.close()

    def _wait(self) -> None:
        for stream in self._streams:
            with contextlib.suppress(DimfuseError):
                self.guard.synchronize_stream(stream)

    def _kernel(self, operation: Operation) -> Kernel | None:
        what = f"kernel({operation.name})"
        kernel: Kernel | None = self.guard.call(what, self.guard.unguarded.kernel, operation)
        if kernel is not None and not callable(kernel):
            raise DeviceError(f"{self.pool.label}: {what} must return a function or None, not {kernel!r}")
        return kernel
