"""The CPU as a device. Its memory is the host's, and it has done its work when a method returns."""

import ctypes
from collections.abc import Sequence
from typing import Any

from ..shapes.registry import op_named
from . import host_memory
from .host_memory import array_at
from .interface import Device, MemoryStats, SelfExecuting
from .ledger import Ledger
from .numpy_executor import NumpyExecutor
from .operation import Kernel, Operation


class NumpyDevice(SelfExecuting):
    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._ledger = Ledger()

    def executor(self) -> NumpyExecutor:
        return NumpyExecutor()

    def allocate(self, nbytes: int, stream: Any) -> int:
        return self._ledger.add(host_memory.allocate(nbytes), nbytes)

    def free(self, address: int, stream: Any) -> None:
        self._ledger.remove(address)
        host_memory.free(address)

    def memory_stats(self) -> MemoryStats:
        return self._ledger.stats()

    def copy_within(self, target: int, source: int, nbytes: int, stream: Any) -> None:
        ctypes.memmove(target, source, nbytes)

    copy_to_device = copy_to_host = copy_within

    def copy_from_peer(self, target: int, peer: Device, source: int, nbytes: int, stream: Any) -> None:
        self.copy_within(target, source, nbytes, stream)

    def kernel(self, operation: Operation) -> Kernel | None:
        op, result = op_named(operation.name), operation.output

        def evaluate(output: int, inputs: Sequence[int], stream: Any) -> None:
            operands = (
                array_at(at, x.dtype, x.shape) for at, x in zip(inputs, operation.inputs, strict=True)
            )
            array_at(output, result.dtype, result.shape)[...] = op.evaluate(*operands, **operation.attributes)

        return evaluate if op.evaluates else None
