"""One call on a plug-in's device.

It has a stream to itself, so its errors are its own, and calls that are in flight together overlap. It ends
by waiting, so an array that stays on the device is ready for any later stream.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...shapes.dtypes import Array
from ...shapes.errors import DeviceError, DimfuseError, InputError
from ...shapes.graph import Graph, Value
from ..arrays import Home, to_host
from ..device_array import DeviceArray
from ..host_memory import array_at
from ..interface import download
from ..numpy_executor import fresh
from ..operation import Operand
from ..overlap import Overlapping
from ..pinned import Lease
from ..pool import Block, OutOfMemoryError, array_in
from .operations import evaluate
from .steps import Draw, Fill, Native, OnHost, Placement, Step, Use

if TYPE_CHECKING:
    from .executor import PluginExecutor

_PATTERN_BYTES = 1, 2, 4


@dataclass(frozen=True, kw_only=True)
class PluginRunner(Overlapping):
    executor: "PluginExecutor"
    graph: Graph
    placement: Placement
    weights: Mapping[Value, Block]
    homes: Sequence[Home]  # Of each result.

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        return self.start(arrays).finish()

    def start(self, arrays: Sequence[Any]) -> "_Flight":
        return _Flight(self, arrays)


class _Flight:
    """Only its attributes hold memory, and never a local variable, so that no traceback keeps any."""

    def __init__(self, runner: PluginRunner, arrays: Sequence[Any]) -> None:
        self._runner, self._executor, self._device = runner, runner.executor, runner.executor.guard
        self._pool = runner.executor.pool
        self._given = dict(zip(runner.graph.inputs, arrays, strict=True))
        self._host: dict[Value, Array] = dict(runner.placement.constants)
        self._blocks: dict[Value, Block] = dict(runner.weights)
        self._leases: list[Lease] = []
        self._results: list[Any] = []
        self._stream = self._executor.take_stream()
        self._has_stream = True
        try:
            for step, dying in zip(runner.placement.steps, runner.placement.dying, strict=True):
                self._do(step)
                for root in dying:
                    self._host.pop(root, None)
                    self._blocks.pop(root, None)
            made = {step.result for step in runner.placement.steps}
            for use, home, order in zip(
                runner.placement.outputs, runner.homes, runner.graph.output_orders, strict=True
            ):
                self._results.append(self._result(use, home.pool is self._pool and order is None, made))
        except BaseException:
            self.wait()
            raise

    def finish(self) -> list[Any]:
        try:
            self._device.synchronize_stream(self._stream)
            ends = zip(self._results, self._runner.homes, self._runner.graph.output_orders, strict=True)
            return [_handed_over(*end) for end in ends]
        finally:
            self.wait()

    def wait(self) -> None:
        if self._has_stream:
            self._has_stream = False
            with contextlib.suppress(DimfuseError):
                self._device.synchronize_stream(self._stream)
            for held in self._given, self._host, self._blocks, self._leases, self._results:
                held.clear()
            with contextlib.suppress(DimfuseError):  # For the frees.
                self._device.synchronize_stream(self._stream)
            self._executor.put_back(self._stream)

    def _do(self, step: Step) -> None:
        operation, stream = step.operation, self._stream
        match step:
            case Native():
                self._launch(step)
            case Draw():
                seed, offset = (int(self._on_host(use).item()) % 2**64 for use in step.operands)
                self._device.random(self._make(step), operation.output.size, seed, offset, stream)
            case Fill() if pattern := _pattern(self._on_host(step.operands[0]).tobytes()):
                self._device.fill(self._make(step), pattern, operation.output.nbytes // len(pattern), stream)
            case Fill() | OnHost():
                self._host[step.result] = evaluate(
                    operation, [*map(self._on_host, step.operands)], step.source
                )

    def _launch(self, step: Native) -> None:
        inputs, what = [self._on_device(use) for use in step.operands], _KernelName(step)
        try:
            returned = self._device.call(what, step.kernel, self._make(step), inputs, self._stream)
        except InputError as error:
            raise InputError(f"{step.source}: {error}") from None
        if returned is not None:
            fault = f"must write to its output and return None, but returned {type(returned).__name__}"
            raise DeviceError(f"{self._pool.label}: {what} {fault}")

    def _make(self, step: Step) -> int:
        return self._allocate(step.result, step.operation.output.nbytes)

    def _allocate(self, root: Value, nbytes: int) -> int:
        try:
            self._blocks[root] = Block(self._pool, nbytes, self._stream)
        except OutOfMemoryError:
            self._device.synchronize_stream(self._stream)  # What was freed may be waiting for its readers.
            self._blocks[root] = self._pool.allocate(nbytes, self._stream)
        return self._blocks[root].address

    def _on_host(self, use: Use) -> Array:
        root = use.root
        if root not in self._host:
            if root in self._given:
                self._host[root] = to_host(self._given[root])
            else:
                dense = np.empty(use.shape, root.dtype)
                self._host[root] = download(
                    self._pool.device, self._blocks[root].address, dense, self._stream
                )
        return self._host[root].reshape(use.shape)

    def _on_device(self, use: Use) -> int:
        root, given = use.root, self._given.get(use.root)
        if root in self._blocks:
            return self._blocks[root].address
        if isinstance(given, DeviceArray) and given.memory.pool is self._pool:
            return given.address
        nbytes = Operand(root.dtype, use.shape).nbytes
        target = self._allocate(root, nbytes)
        if isinstance(given, DeviceArray) and (peer := self._executor.peer_of(given)):
            self._device.copy_from_peer(target, peer, given.address, nbytes, self._stream)
        else:
            staged = self._staged(use)
            staged[...] = self._on_host(use)
            self._device.copy_to_device(target, staged.ctypes.data, nbytes, self._stream)
        return target

    def _staged(self, use: Use) -> Array:
        """Pinned memory, until the call ends."""
        self._leases.append(self._executor.pinned.take(Operand(use.root.dtype, use.shape).nbytes))
        return array_at(self._leases[-1].address, use.root.dtype, use.shape)

    def _result(self, use: Use, stays: bool, made: set[Value]) -> Array | DeviceArray:
        """`made` has the roots that no caller holds, so that one result each may take their memory."""
        root, nbytes = use.root, Operand(use.root.dtype, use.shape).nbytes
        if stays:
            own = root
            if root not in made:
                self._allocate(own := Value(root.type), nbytes)
            source = self._on_device(use) if nbytes else 0
            if own is not root and nbytes:
                self._device.copy_within(self._blocks[own].address, source, nbytes, self._stream)
            made.discard(root)
            return array_in(self._blocks[own], root.dtype, use.shape)
        if root in self._host or root in self._given:  # The caller may refill its array before `finish`.
            return self._on_host(use).copy()
        staged = self._staged(use)
        self._device.copy_to_host(staged.ctypes.data, self._blocks[root].address, nbytes, self._stream)
        return staged


@dataclass(frozen=True, slots=True)
class _KernelName:
    """It is spelt out only for an error."""

    step: Native

    def __str__(self) -> str:
        return f"the kernel of {self.step.operation} for {self.step.source}"


def _pattern(element: bytes) -> bytes | None:
    return next((element[:k] for k in _PATTERN_BYTES if element[:k] * (len(element) // k) == element), None)


def _handed_over(result: Array | DeviceArray, home: Home, order: tuple[int, ...] | None) -> Any:
    """An array on the device is row-major, so a result with another `order` stays on the host."""
    if isinstance(result, DeviceArray):
        return result
    return fresh(result, order) if home.pool else home.receive(fresh(result, order))
