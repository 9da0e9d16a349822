"""Runs calls whose results go to the host, by following a stream plan.

A call has one block on the GPU: its host arguments, its fault flags, and its results. The upload covers the
first two, which clears the flags, and the download the last two, which brings each fault with its own call.
"""

import contextlib
import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...shapes.errors import DeviceError
from ..arrays import Home
from ..device_array import DeviceArray
from ..overlap import Overlapping
from ..pool import Block
from .faults import Faults, earlier
from .memory import GpuPool
from .runner import Steps
from .staging import DeviceToHost, HostToDevice
from .stream_plans import ALONE, OVERLAPPED, Op, Stream, StreamPlan

LARGE_CALL = 512 * 2**20
"""From here on a plain call takes one allocation of just its size, with its arena at the end."""


@dataclass(frozen=True, kw_only=True)
class HostRunner(Overlapping):
    steps: Steps
    upload: HostToDevice
    download: DeviceToHost
    kept: Mapping[int, Callable[[], DeviceArray]]  # What makes each result that stays on the GPU, in order.
    home: Home  # Of the others.
    streams: Mapping[Stream, int]
    pool: GpuPool
    late_faults: Faults  # Of calls that did not wait, such as those that made the arguments on the GPU.

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        nbytes = self._block_bytes + self.steps.arena_bytes
        if nbytes < LARGE_CALL:
            return _Flight(self, arrays, ALONE, self._block(Stream.COMPUTE)).finish()
        block = self.pool.insist(partial(self.pool.reserve.take, nbytes))
        results = _Flight(self, arrays, ALONE, block, arena=block.address + self._block_bytes).finish()
        self.pool.reserve.put_back(block)
        return results

    def start(self, arrays: Sequence[Any]) -> "_Flight":
        return _Flight(self, arrays, OVERLAPPED, self._block(Stream.UPLOADS))

    @property
    def _block_bytes(self) -> int:
        return self.upload.arguments_end + self.download.nbytes

    def _block(self, stream: Stream) -> Block:
        return self.pool.allocate(self._block_bytes, self.streams[stream])


class _Flight:
    """One call. It holds all the memory that the GPU may be using for it."""

    def __init__(
        self,
        runner: HostRunner,
        arrays: Sequence[Any],
        plan: StreamPlan,
        block: Block,
        arena: int = 0,
    ) -> None:
        self._runner, self._device = runner, runner.pool.device
        self._arguments = list(arrays)
        self._block, self._fetched, self._arena = block, block.address + runner.upload.arguments_end, arena
        self._held: list[Any] = []
        self._kept: dict[int, DeviceArray] = {}
        self._event: Any = None
        self._buffer = runner.download.buffer()
        try:
            for op, stream in plan:
                self._do(op, runner.streams[stream])
        except BaseException:
            for stream in {stream for _, stream in plan}:
                with contextlib.suppress(DeviceError):
                    self._device.synchronize_stream(runner.streams[stream])
            raise

    def wait(self) -> None:
        if self._event is None:
            self._device.synchronize_stream(self._runner.streams[Stream.COMPUTE])
        else:
            self._device.synchronize_event(self._event)

    def finish(self) -> list[Any]:
        runner = self._runner
        self.wait()
        if fault := runner.late_faults.take():
            raise earlier(fault)
        results = [*map(runner.home.receive, runner.download.results(self._buffer))]
        for position, result in self._kept.items():
            results.insert(position, result)
        return results

    def _do(self, op: Op, stream: int) -> None:
        match op:
            case Op.HOST_TO_DEVICE:
                self._runner.upload.queue(self._arguments, self._block.address, stream, self._held)
            case Op.LAUNCH:
                self._launch(stream)
            case Op.DEVICE_TO_HOST:
                self._runner.download.queue(self._buffer, self._fetched, stream)
            case Op.RECORD:
                if self._event is None:
                    self._event = self._device.create_event()
                    weakref.finalize(self, self._device.destroy_event, self._event).atexit = False
                self._device.record_event(self._event, stream)
            case Op.WAIT:
                self._device.wait_event(stream, self._event)

    def _launch(self, stream: int) -> None:
        steps, download = self._runner.steps, self._runner.download
        self._kept = {position: make() for position, make in self._runner.kept.items()}
        outputs = [self._fetched + offset for offset in download.output_offsets]
        for position, result in self._kept.items():
            outputs.insert(position, result.address)
        flags = [self._fetched + offset for offset in download.flag_offsets]
        words = [*map(operator.call, steps.readers, self._arguments), *outputs, *flags]
        with self._runner.pool.context:
            steps.queue(words, stream, self._arena)
