"""CUDA graphs, the arenas that they work in, and the bound on both."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from cuda.bindings import driver

from ...shapes.errors import DeviceError
from ..interface import Device
from .context import NON_BLOCKING, RELAXED, Context, checked, failure
from .memory import GpuPool
from .replay_policy import Watch

Action: TypeAlias = Callable[[Sequence[int], int], None]
"""A prepared step. It takes the address of each slot, and a stream. Any number of threads may call it."""

MOST_REPLAYS = 128
MOST_BYTES = 2**30
_NODE_BYTES = 8 * 2**10  # What the driver keeps for a launch: about 3 KiB on the GPU, and 5 on the host.


def graphs_are_on() -> bool:
    return os.environ.get("DIMFUSE_GRAPHS") != "0"


class Branch(NamedTuple):
    action: Action
    addresses: Sequence[int]


class Graph:
    """An action that runs `stages` in turn, and the branches of each side by side. It captures `stream`."""

    def __init__(self, context: Context, stages: Iterable[Sequence[Branch]], stream: int) -> None:
        checked(driver.cuStreamBeginCapture(stream, RELAXED), "record a graph")
        try:
            for branches in stages:
                _capture_stage(branches, stream)
        finally:
            graph = checked(driver.cuStreamEndCapture(stream), "record a graph")
            reply = driver.cuGraphInstantiate(graph, 0)
            driver.cuGraphDestroy(graph)
            self._executable = checked(reply, "prepare a graph")
            context.free_with(self, driver.cuGraphExecDestroy, self._executable)  # Launches in flight go on.

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        (status,) = driver.cuGraphLaunch(self._executable, stream)
        if status:
            raise failure(status, "launch a graph")


def _capture_stage(branches: Sequence[Branch], stream: int) -> None:
    if len(branches) == 1:
        ((action, addresses),) = branches
        action(addresses, stream)
        return
    fork, ends = _last_nodes(stream), []
    for action, addresses in branches:
        _continue_after(fork, stream)
        action(addresses, stream)
        ends += _last_nodes(stream)
    _continue_after(ends, stream)


def _last_nodes(stream: int) -> list[Any]:
    ask = getattr(driver, "cuStreamGetCaptureInfo_v3", driver.cuStreamGetCaptureInfo)  # As CUDA 12 names it.
    checked(reply := ask(stream), "record a graph")
    return list(reply[4])


def _continue_after(nodes: list[Any], stream: int) -> None:
    update = getattr(driver, "cuStreamUpdateCaptureDependencies_v2", driver.cuStreamUpdateCaptureDependencies)
    replace = int(driver.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES)
    checked(update(stream, nodes, None, len(nodes), replace), "record a graph")


class Arena:
    """Scratch for the replays of one stream. They run in turn if each is queued whole, holding `lock`."""

    def __init__(self, pool: GpuPool, nbytes: int, stream_id: int) -> None:
        self._block = pool.outside(nbytes)
        self.address, self.nbytes, self.stream_id = self._block.address, nbytes, stream_id
        self.lock = threading.Lock()


class Replay(NamedTuple):
    """A plan's steps, most of them in graphs. It serves the calls whose `fixed(words)` are as `expected`."""

    actions: list[Action]
    nodes: int  # Steps in graphs.
    arena: Arena
    rest: list[int]  # The addresses of constants and scratch.
    fixed: Callable[[list[int]], object]
    expected: object


class Seat:
    """The place of one plan's replay on one stream. The cache may empty it at any time."""

    def __init__(self) -> None:
        self.watch = Watch()
        self.replay: Replay | None = None
        self.last_use = 0


class GraphCache:
    """The replays of all the functions on a GPU. Its users hold the capture lock; `clear` takes it."""

    def __init__(self, pool: GpuPool, most: int = MOST_REPLAYS, most_bytes: int = MOST_BYTES) -> None:
        self._pool, self.context = pool, pool.context
        self.now = count(1).__next__
        self._most, self._most_bytes = most, most_bytes
        self._seats: weakref.WeakSet[Seat] = weakref.WeakSet()  # A replay ends with its function.
        self._stream = 0

    def __len__(self) -> int:
        return len(self._seats)

    @property
    def nbytes(self) -> int:
        nodes = sum(seat.replay.nodes for seat in self._seats if seat.replay)
        return nodes * _NODE_BYTES + sum(arena.nbytes for arena in self._arenas())

    def arena(self, nbytes: int, stream_id: int) -> Arena:
        """New ones are powers of two, so that those of a stream take at most twice the largest."""
        fitting = [
            arena for arena in self._arenas() if arena.stream_id == stream_id and arena.nbytes >= nbytes
        ]
        if fitting:
            return max(fitting, key=lambda arena: arena.nbytes)  # So that smaller ones fall out of use.
        return Arena(self._pool, 1 << (nbytes - 1).bit_length(), stream_id)

    def capture(self, stages: Iterable[Sequence[Branch]]) -> Graph:
        """On a stream of our own, since the caller's may be the default one, or be shared with threads."""
        self._stream = self._stream or _capture_stream(self._pool.device)
        return Graph(self.context, stages, self._stream)

    def admit(self, seat: Seat, replay: Replay) -> None:
        """Make room by evicting the replays that were used longest ago."""
        seat.replay, seat.last_use = replay, self.now()
        self._seats.add(seat)
        while len(self._seats) > self._most or self.nbytes > self._most_bytes:
            self._evict(min(self._seats, key=lambda seat: seat.last_use))

    def clear(self) -> None:
        with self.context.capture_lock:
            for seat in list(self._seats):
                self._evict(seat)

    def _evict(self, seat: Seat) -> None:
        self._seats.discard(seat)
        seat.replay = None

    def _arenas(self) -> set[Arena]:
        return {seat.replay.arena for seat in self._seats if seat.replay}


def _capture_stream(device: Device) -> int:
    """While a stream is captured, waiting for its context fails, in any thread and any library.

    The user cannot know when we capture, so the stream gets a green context of its own. That has all the
    multiprocessors, and shares memory and kernels with the primary one. Drivers before CUDA 12.4 lack them.
    """
    action, kind = "create a green context", driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    flags = int(driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM)
    try:
        multiprocessors = checked(driver.cuDeviceGetDevResource(device.index, kind), action)
        description = checked(driver.cuDevResourceGenerateDesc([multiprocessors], 1), action)
        green = checked(driver.cuGreenCtxCreate(description, device.index, flags), action)
        return int(checked(driver.cuGreenCtxStreamCreate(green, NON_BLOCKING, 0), action))
    except (DeviceError, RuntimeError):  # cuda-bindings raises the second for a function that is missing.
        return int(device.create_stream())
