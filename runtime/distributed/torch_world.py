"""The processes of torch.distributed.

Each group is a gloo or NCCL back end of our own on torch's store. Unlike `new_group`, that needs only the
group's members, keeps the order of its ranks, and has our timeout whatever the default group is.
"""

import atexit
import hashlib
import os
import threading
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ...shapes.dtypes import Array
from ...shapes.errors import DeviceError
from ..collectives import Collectives
from .torch_collectives import TorchCollectives, lost
from .world import TIMEOUT, Ranks, World, ranks_text, timeout

_WORLDS: dict[object, "TorchWorld"] = {}  # By torch's default group, which a program may replace.
_STARTING = threading.Lock()
_GREETING = 0x64696D66  # A tag that the program is unlikely to use for messages of its own.


class TorchWorld(World):
    def __init__(self) -> None:
        super().__init__(
            dist.get_rank(), dist.get_world_size(), int(os.environ.get("LOCAL_RANK", dist.get_rank()))
        )
        self._store = dist.PrefixStore(f"dimfuse/{len(_WORLDS)}", dist.distributed_c10d._get_default_store())

    def connect(self, ranks: Ranks) -> Collectives[Array]:
        store = self._store_for("gloo", ranks)
        if "gloo" in dist.get_backend_config():
            _greet([x for x in ranks if x != self.rank])
        else:
            _roll_call(store, self.rank, ranks)
        with lost(ranks):
            backend = dist.ProcessGroupGloo(store, ranks.index(self.rank), len(ranks), _patience())
        return TorchCollectives(backend, ranks, self.rank)

    def connect_gpus(self, ranks: Ranks, gpu: int) -> Collectives[Any] | None:
        """NCCL refuses ranks that share a GPU."""
        is_able = torch.cuda.is_available() and dist.is_nccl_available()
        names = self.exchange(
            ranks, str(torch.cuda.get_device_properties(gpu).uuid).encode() if is_able else b""
        )
        if not all(names) or len(set(names)) < len(names):
            return None
        options = dist.ProcessGroupNCCL.Options()
        options._timeout = _patience()
        with lost(ranks), torch.cuda.device(gpu):
            backend = dist.ProcessGroupNCCL(
                self._store_for("nccl", ranks), ranks.index(self.rank), len(ranks), options
            )
        return TorchCollectives(backend, ranks, self.rank)

    def _store_for(self, backend: str, ranks: Ranks) -> Any:
        return dist.PrefixStore(f"{backend}/{hashlib.sha256(repr(ranks).encode()).hexdigest()}", self._store)


def torch_world() -> TorchWorld:
    """It initialises the default group, if the program has not."""
    with _STARTING:
        if not dist.is_initialized():
            _initialize()
        if dist.group.WORLD not in _WORLDS:
            _WORLDS[dist.group.WORLD] = world = TorchWorld()
            atexit.register(world.close)
        return _WORLDS[dist.group.WORLD]


def _initialize() -> None:
    try:
        store, rank, size = next(dist.rendezvous("env://", timeout=_patience()))
        restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # torchrun's store outlives its workers.
        store = dist.PrefixStore(f"dimfuse/attempt {restart}", store)
        _roll_call(store, rank, tuple(range(size)))
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_patience())
    except (RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        if TIMEOUT not in reason:
            reason += f" (a rank waits {timeout():g} s for the others; {TIMEOUT} sets that)"
        raise DeviceError(f"the processes of the mesh could not meet: {reason}") from None
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())


def _greet(peers: list[int]) -> None:
    """Wait for them over the default group, which tells at once if one has died. A store cannot tell."""
    pending: list[tuple[int, Any]] = []
    for peer in peers:
        with lost((peer,)):
            pending.append((peer, dist.irecv(torch.empty(1, device="cpu"), peer, tag=_GREETING)))
            pending.append((peer, dist.isend(torch.zeros(1, device="cpu"), peer, tag=_GREETING)))
    for peer, work in pending:
        with lost((peer,)):
            work.wait(_patience())


def _roll_call(store: Any, rank: int, ranks: Ranks) -> None:
    """Wait for all of `ranks`, and name those that do not come."""
    with lost(ranks):
        store.set(f"here/{rank}", "")
        try:
            store.wait([f"here/{x}" for x in ranks], _patience())
        except RuntimeError:
            if missing := [x for x in ranks if not store.check([f"here/{x}"])]:
                cause = f"{ranks_text(missing)} died, or did not arrive within {timeout():g} s"
                raise DeviceError(f"{cause} ({TIMEOUT} sets that time)") from None


def _patience() -> timedelta:
    return timedelta(seconds=timeout())
