"""Runs calls whose results go to the host, by following a stream plan.

A call has one block on the GPU: its host arguments, its fault flags, and its results. The upload covers the
first two, which clears the flags, and the download the last two, which brings each fault with its own call.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cuda.bindings import driver

from ..arrays import Home
from ..device_array import DeviceArray
from ..overlap import Overlapping
from ..streams import ALONE, OVERLAPPED, Op, Stream, StreamPlan
from .context import checked, wait
from .faults import Faults, earlier
from .memory import Pool
from .runner import Steps
from .staging import DeviceToHost, HostToDevice

_WITHOUT_TIMING = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)


@dataclass(frozen=True, kw_only=True)
class HostRunner(Overlapping):
    steps: Steps
    upload: HostToDevice
    download: DeviceToHost
    kept: Mapping[int, Callable[[], DeviceArray]]  # What makes each result that stays on the GPU, in order.
    home: Home  # Of the others.
    streams: Mapping[Stream, int]
    pool: Pool
    call_bytes: int
    late_faults: Faults  # Of calls that did not wait, such as those that made the arguments on the GPU.

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        return _Flight(self, arrays, ALONE).finish()

    def start(self, arrays: Sequence[Any]) -> "_Flight":
        return _Flight(self, arrays, OVERLAPPED)


class _Flight:
    """One call. It holds all the memory that the GPU may be using for it."""

    def __init__(self, runner: HostRunner, arrays: Sequence[Any], plan: StreamPlan) -> None:
        self._runner, self._context = runner, runner.pool.context
        self._arguments = list(arrays)
        self._held: list[Any] = []
        self._kept: dict[int, DeviceArray] = {}
        self._event: Any = None
        self._stream = runner.streams[plan[0].stream]
        with self._context:
            nbytes = runner.upload.arguments_end + runner.download.nbytes
            self._block = runner.pool.insist(
                partial(runner.pool.allocate, nbytes, self._stream, runner.call_bytes)
            )
            self._fetched = self._block.address + runner.upload.arguments_end
            self._buffer = runner.download.buffer()
            try:
                for op, stream in plan:
                    self._do(op, runner.streams[stream])
            except BaseException:
                for stream in {stream for _, stream in plan}:
                    driver.cuStreamSynchronize(runner.streams[stream])
                raise

    def wait(self) -> None:
        with self._context:
            if self._event is None:
                wait(self._stream)
            else:
                checked(driver.cuEventSynchronize(self._event), "finish the GPU's work")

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
                    self._event = checked(driver.cuEventCreate(_WITHOUT_TIMING), "create an event")
                    self._context.free_with(self, driver.cuEventDestroy, self._event)
                checked(driver.cuEventRecord(self._event, stream), "record an event")
            case Op.WAIT:
                checked(driver.cuStreamWaitEvent(stream, self._event, 0), "wait for an event")

    def _launch(self, stream: int) -> None:
        steps, download = self._runner.steps, self._runner.download
        self._kept = {position: make() for position, make in self._runner.kept.items()}
        outputs = [self._fetched + offset for offset in download.output_offsets]
        for position, result in self._kept.items():
            outputs.insert(position, result.address)
        flags = [self._fetched + offset for offset in download.flag_offsets]
        steps.queue([*map(operator.call, steps.readers, self._arguments), *outputs, *flags], stream)
