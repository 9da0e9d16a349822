"""Brings arguments from the host to the GPU, and results back."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.plan import OutputSlot, Plan
from ...shapes.dtypes import Array
from ...shapes.errors import DeviceError
from ...shapes.signature import ALIGNMENT, Argument
from ..arrays import Home, to_host
from ..device import Runner
from ..extent import extent
from .context import Context
from .faults import Faults
from .libraries import Library, byte_strides
from .memory import download, upload, wait


def layout_on_gpu(argument: Argument) -> Argument:
    """A host array travels as it lies, in one copy, unless that would be mostly gaps."""
    if extent(argument).nbytes <= 2 * (math.prod(argument.shape) * argument.dtype.itemsize + ALIGNMENT):
        return argument
    return Argument.contiguous(argument.dtype, argument.shape)


class Uploading:
    """Runs `inner` with addresses in place of the arguments in `layouts`, which are on the host."""

    def __init__(
        self, inner: Runner, layouts: dict[int, Argument], context: Context, library: Library
    ) -> None:
        self._inner = inner
        self._context = context
        self._library = library
        self._uploads = []
        for position, layout in layouts.items():
            staged = layout_on_gpu(layout)
            origin, nbytes = extent(staged)
            self._uploads.append((position, staged != layout, origin, nbytes, library.raw_maker(nbytes)))

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        arguments, buffers = list(arrays), []
        for position, packs, origin, nbytes, make in self._uploads:
            host = to_host(arrays[position])
            host = host.copy() if packs else host
            with self._context:
                try:
                    buffers.append(make())
                except self._library.out_of_memory as error:
                    raise DeviceError(f"the GPU is out of memory: {error}") from error
                address = self._library.address(buffers[-1])
                upload(address, host.ctypes.data - origin, nbytes, self._library.stream())
            arguments[position] = address + origin
        return self._inner(arguments)


class Downloading:
    """Waits for `inner`, which leaves its results in pooled blocks, and hands them over on the host.

    Such calls share a stream, so each holds `turn`, and does not upload until the one before it has run.
    """

    def __init__(
        self,
        inner: Runner,
        plan: Plan,
        faults: Faults,
        home: Home,
        context: Context,
        turn: "threading.Lock",
    ) -> None:
        self._inner = inner
        self._slots = [slot for index in plan.outputs if isinstance(slot := plan.slots[index], OutputSlot)]
        self._faults = faults
        self._home = home
        self._context = context
        self._turn = turn

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        with self._turn:
            try:
                blocks = self._inner(arrays)
            finally:  # Even a call that was interrupted must leave no fault for the next.
                with self._context:
                    wait(stream=0)
                fault = self._faults.take()
        if fault:
            raise fault
        results = [_empty(slot) for slot in self._slots]
        with self._context:
            for result, block in zip(results, blocks, strict=True):
                download(result, block.address)
        return [self._home.receive(result) for result in results]


def _empty(slot: OutputSlot) -> Array:
    if 0 in slot.shape:
        return np.empty(slot.shape, slot.dtype)
    return np.ndarray(slot.shape, slot.dtype, strides=byte_strides(slot))
