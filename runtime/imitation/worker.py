"""The process in which kernels run. worker.cpp describes the messages."""

import atexit
import contextlib
import functools
import os
import struct
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...codegen.plan import KernelStep
from ..parameters import pack_scalars
from .build import kernel_library, worker_program
from .errors import KernelError
from .memory import Memory

SANITIZER_OPTIONS = "detect_leaks=0:redzone=512:quarantine_size_mb=16:malloc_context_size=0:print_legend=0"


class Schedule(NamedTuple):
    """What a GPU leaves open, and so no result may depend on."""

    reversed: bool  # The order of blocks, warps and lanes.
    poison: int  # The byte in memory that nothing has written.


class Worker:
    """Started when first needed, and again after a kernel has brought it down."""

    def __init__(self) -> None:
        self._process: Any = None
        self._lock = threading.Lock()

    def launch(self, step: KernelStep, memory: Memory, schedule: Schedule) -> None:
        library = os.fsencode(kernel_library(step.source))
        buffers = {slot: memory[slot] for slot in step.slots if slot in memory}
        pointers = [
            _words(position, list(buffers).index(slot), buffers[slot].origin)
            for position, slot in enumerate(step.slots)
            if slot in buffers
        ]
        parameters = b"".join(memory.by_value.get(slot, bytes(8)) for slot in step.slots) + pack_scalars(step)
        launch = (
            *step.grid,
            *step.block,
            step.cluster,
            step.shared_bytes,
            schedule.poison,
            schedule.reversed,
        )
        message: list[Any] = [
            _words(*launch, len(library), len(parameters), len(buffers), len(pointers)),
            library,
            parameters,
        ]
        for buffer in buffers.values():
            message += [_words(buffer.data.size, buffer.writable), buffer.data]
        with self._lock:
            try:
                self._exchange([*message, *pointers], [b.data for b in buffers.values() if b.writable])
            except (BrokenPipeError, EOFError):
                raise KernelError(f"{step.source.name} failed; {_describe(step)}\n{self.stop()}") from None
            except BaseException:  # An interrupt leaves half a message in the pipes.
                self.stop()
                raise

    def stop(self) -> str:
        """End the process, and return what it reported."""
        process, self._process = self._process, None
        if process is None:
            return ""
        process.kill()
        with contextlib.suppress(BrokenPipeError), process, self._log as log:
            log.seek(0)
            report = log.read().decode(errors="replace")
        return report.partition("Shadow bytes around")[0]

    def _exchange(self, message: Sequence[Any], replies: Sequence[Any]) -> None:
        if self._process is None:
            self._start()
        self._process.stdin.writelines(message)
        self._process.stdin.flush()
        for reply in (bytearray(1), *replies):
            if self._process.stdout.readinto(reply) != len(reply):
                raise EOFError

    def _start(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [worker_program()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "ASAN_OPTIONS": SANITIZER_OPTIONS, "LD_PRELOAD": ""},
        )


@functools.cache
def shared_worker() -> Worker:
    worker = Worker()
    atexit.register(worker.stop)
    return worker


def _words(*values: int) -> bytes:
    return struct.pack(f"{len(values)}Q", *values)


def _describe(step: KernelStep) -> str:
    return f"grid {step.grid}, block {step.block}, cluster {step.cluster}, scalars {step.scalars}"
