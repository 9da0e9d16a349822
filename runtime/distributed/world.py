"""The processes that run a program together, as one of them sees them."""

import contextlib
import functools
import math
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from ...shapes.dtypes import Array
from ...shapes.errors import DeviceError, InputError
from ...shapes.mesh import ProcessMesh
from ..collectives import Collectives, Group

Ranks: TypeAlias = tuple[int, ...]

TIMEOUT = "DIMFUSE_MESH_TIMEOUT"
_DEFAULT_SECONDS = 300.0


class World(ABC):
    """Groups connect when they are first used. All their members get there in the same order."""

    def __init__(self, rank: int, size: int, local_rank: int) -> None:
        self.rank, self.size, self.local_rank = rank, size, local_rank
        self._groups: dict[Hashable, Collectives[Any] | None] = {}
        self._failure = ""
        self.lock = threading.RLock()
        """Held through each call that communicates."""

    @abstractmethod
    def connect(self, ranks: Ranks) -> Collectives[Array]:
        """For NumPy arrays."""

    def connect_gpus(self, ranks: Ranks, gpu: int) -> Collectives[Any] | None:
        """For torch tensors on a GPU, if they need not pass through the host."""
        return None

    def on_host(self, ranks: Ranks) -> Collectives[Array]:
        found = self.group(("host", ranks), lambda: self.connect(ranks))
        assert found is not None
        return found

    def group(self, key: Hashable, connect: Callable[[], Collectives[Any] | None]) -> Collectives[Any] | None:
        if self._failure:
            raise DeviceError(f"the ranks can no longer communicate, since earlier {self._failure}")
        if key not in self._groups:
            self._groups[key] = connect()
        return self._groups[key]

    def exchange(self, ranks: Ranks, message: bytes) -> list[bytes]:
        """The message of each of `ranks`."""
        host, lengths = self.on_host(ranks), np.empty(len(ranks), np.int64)
        host.all_gather(lengths, np.array([len(message)], np.int64))
        rows = np.empty((len(ranks), int(lengths.max()) + 1), np.uint8)
        host.all_gather(rows, np.frombuffer(message.ljust(rows.shape[1]), np.uint8).copy())
        return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]

    def as_group(self, ranks: Ranks) -> Group:
        return Group(
            rank=ranks.index(self.rank), size=len(ranks), exchange=functools.partial(self.exchange, ranks)
        )

    def require(self, mesh: ProcessMesh) -> None:
        if (last := max(mesh.process_ids)) >= self.size:
            raise InputError(f"{mesh} has rank {last}, but only {self.size} processes were started")

    @contextlib.contextmanager
    def communicating(self, what: object) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            if self._failure:
                raise
            self.fail(f"{what} failed on rank {self.rank}: {error}")
            raise DeviceError(self._failure) from None

    def fail(self, reason: str) -> None:
        """Close all connections for good, so that the ranks that wait for this one fail too."""
        self._failure = self._failure or reason
        self.close()

    def close(self) -> None:
        while self._groups:
            if group := self._groups.popitem()[1]:
                group.close()


_CHOSEN: ContextVar[World | None] = ContextVar("world", default=None)


@contextlib.contextmanager
def within(world: World) -> Iterator[None]:
    """For a thread that stands for a rank."""
    token = _CHOSEN.set(world)
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def current_world() -> World | None:
    """None in a process that is on its own."""
    if chosen := _CHOSEN.get():
        return chosen
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        is_alone = distributed.get_world_size() == 1
    else:
        is_alone = os.environ.get("WORLD_SIZE", "1") == "1" or "RANK" not in os.environ
    if is_alone:
        return None
    try:
        from .torch_world import torch_world
    except ImportError as error:
        raise DeviceError(
            f"a mesh of processes needs torch (pip install 'dimfuse[torch]'): {error}"
        ) from None
    return torch_world()


def timeout() -> float:
    """How many seconds a rank waits for another."""
    text = os.environ.get(TIMEOUT, "")
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text or _DEFAULT_SECONDS)) < math.inf:
            return min(seconds, 1e9)
    raise InputError(f"{TIMEOUT} must be a positive number of seconds, got {text!r}")


def ranks_text(ranks: "Ranks | list[int]") -> str:
    listed = ", ".join(map(str, ranks[:8])) + (f" and {len(ranks) - 8} more" if len(ranks) > 8 else "")
    return f"rank{'s' * (len(ranks) > 1)} {listed}"
