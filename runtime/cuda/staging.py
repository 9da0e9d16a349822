"""The copies of a call's host arrays to the GPU, and of its results back, through pinned buffers."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.plan import FaultSlot, OutputSlot
from ...shapes.dtypes import INT32, Array
from ...shapes.signature import ALIGNMENT, Argument
from ..arrays import to_host
from ..extent import extent
from ..host_memory import empty_on_host
from ..parameters import fault_error
from ..pinned import Lease, PinnedBuffers
from .packing import chunks, pack

CHUNK_BYTES = 4 * 2**20
SMALLEST_LENT = 256 * 2**10
"""A smaller result is copied out of its pinned buffer in less time than a call takes anyway."""

_CLEAR_FLAG = ctypes.c_int32(0)
_FLAG_BYTES = INT32.itemsize


def layout_on_gpu(argument: Argument) -> Argument:
    """A host array travels as it lies, unless that would be mostly gaps."""
    if extent(argument).nbytes <= 2 * (argument.nbytes + ALIGNMENT):
        return argument
    return Argument.contiguous(argument.dtype, argument.shape)


class HostToDevice:
    """Packs the arguments in `layouts` into one block, and after them `flags` cleared fault flags.

    The block travels in chunks, through the two halves of a buffer: the host fills one while the GPU reads
    the other. Small arguments therefore share one copy, and large ones pin little.
    """

    def __init__(self, layouts: dict[int, Argument], pinned: PinnedBuffers, flags: int = 0) -> None:
        staged = {position: layout_on_gpu(layout) for position, layout in layouts.items()}
        spans = [extent(layout) for layout in staged.values()]
        sizes = [span.nbytes for span in spans] + [_FLAG_BYTES] * flags
        offsets = pack(sizes)
        self.arguments_end, self.nbytes = offsets[len(spans)], offsets[-1]
        self._arguments = [
            (position, staged[position] != layouts[position], span.origin, offset)
            for position, span, offset in zip(staged, spans, offsets, strict=False)
        ]
        self._flags = [ctypes.addressof(_CLEAR_FLAG)] * flags
        self._chunks = chunks(sizes, CHUNK_BYTES)
        self._pinned = pinned

    def queue(self, arrays: list[Any], block: int, stream: int, held: list[Any]) -> None:
        """Put addresses in place of the host arrays. What joins `held` must live until the stream is done."""
        hosts, sources = [], []
        for position, packs, origin, offset in self._arguments:
            host = to_host(arrays[position])
            hosts.append(host.copy() if packs else host)
            sources.append(hosts[-1].ctypes.data - origin)
            arrays[position] = block + offset + origin
        if not self._chunks:
            return
        sources += self._flags
        device = self._pinned.device
        held.append(lease := self._pinned.take(min(self.nbytes, 2 * CHUNK_BYTES)))
        for turn, chunk in enumerate(self._chunks):
            half = lease.address + turn % 2 * CHUNK_BYTES
            for part, source, target, nbytes in chunk.moves:
                ctypes.memmove(half + target, sources[part] + source, nbytes)
            if 0 < turn < len(self._chunks) - 1:
                device.synchronize_stream(stream)  # For the other half, which the next turn fills.
            device.copy_to_device(block + chunk.start, half, chunk.nbytes, stream)


class DeviceToHost:
    """Brings back one block, which holds the flags of `faults` and then the results of `outputs`."""

    def __init__(
        self, faults: Sequence[FaultSlot], outputs: Sequence[OutputSlot], pinned: PinnedBuffers
    ) -> None:
        sizes = [_FLAG_BYTES] * len(faults) + [slot.nbytes for slot in outputs]
        *offsets, self.nbytes = pack(sizes)
        self.flag_offsets, self.output_offsets = offsets[: len(faults)], offsets[len(faults) :]
        self._faults = list(zip(faults, self.flag_offsets, strict=True))
        least = max(SMALLEST_LENT, self.nbytes // 16)  # Holding a small result must not hold a large buffer.
        self._outputs = [
            (slot.dtype, slot.shape, slot.byte_strides, offset, slot.nbytes >= least)
            for slot, offset in zip(outputs, self.output_offsets, strict=True)
        ]
        self._lends = any(large for *_, large in self._outputs)
        self._pinned = pinned

    def buffer(self) -> Lease:
        return self._pinned.take(self.nbytes)

    def queue(self, lease: Lease, block: int, stream: int) -> None:
        if self.nbytes:
            self._pinned.device.copy_to_host(lease.address, block, self.nbytes, stream)

    def results(self, lease: Lease) -> list[Array]:
        """Once the copy has ended. Large ones stay where they are, which saves a copy and page faults."""
        for slot, offset in self._faults:
            if code := ctypes.c_int32.from_address(lease.address + offset).value:
                raise fault_error(slot, code)
        memory, results = np.asarray(lease), []
        lent = self._lends and self._pinned.lend(lease)
        for dtype, shape, strides, offset, large in self._outputs:
            if lent and large:
                results.append(np.ndarray(shape, dtype, memory, offset, strides))
            else:
                results.append(result := empty_on_host(dtype, shape, strides))
                ctypes.memmove(result.ctypes.data, lease.address + offset, result.nbytes)
        return results
