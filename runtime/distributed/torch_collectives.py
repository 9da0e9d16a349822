"""The collectives of a gloo or NCCL back end, for every element type.

What only moves data moves bytes. A reduction that the back end lacks, or in which it would lose a NaN, is an
all-to-all and a local reduction, which sends as many bytes as a ring does.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from ...shapes.errors import DeviceError
from ..arrays import TORCH
from ..collectives import Reduction
from .world import TIMEOUT, Ranks, ranks_text, timeout

_OPS = {"sum": "SUM", "prod": "PRODUCT", "max": "MAX", "min": "MIN"}
_INTEGERS = {torch.int8, torch.uint8, torch.int32, torch.int64}
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


@contextlib.contextmanager
def lost(ranks: Ranks) -> Iterator[None]:
    """Says what an error of the back end means."""
    try:
        yield
    except DeviceError:
        raise
    except RuntimeError as error:
        detail = re.split(r"\n|\. ", re.sub(r"^\[.*?] ", "", str(error)))[
            0
        ]  # Without its source line and advice.
        if "timed out" in detail.lower() or "timeout" in detail.lower():
            cause = f"did not answer within {timeout():g} s ({TIMEOUT} sets that time)"
        else:
            cause = "died, failed in a call, or lost its connection"
        who = "one of " * (len(ranks) > 1) + ranks_text(ranks)
        raise DeviceError(f"{who} {cause}. torch says: {detail}") from None


class TorchCollectives:
    """Takes torch tensors, or NumPy arrays that can be written to."""

    def __init__(self, backend: Any, ranks: Ranks, rank: int) -> None:
        self._backend, self._ranks, self._place = backend, ranks, ranks.index(rank)
        self._is_gloo = isinstance(backend, dist.ProcessGroupGloo)

    def all_reduce(self, target: Any, source: Any, reduction: Reduction) -> None:
        y, x = _flat(target), _flat(source)
        if _is_native(x, reduction):
            options = dist.AllreduceOptions()
            options.reduceOp = getattr(dist.ReduceOp, _OPS[reduction])
            self._run("allreduce", [y.copy_(x)], options)
            return
        piece = x.new_empty(-(-len(x) // len(self._ranks)))
        padded = x.new_zeros(len(piece) * len(self._ranks))
        _bytes(padded[: len(x)]).copy_(_bytes(x))
        self.reduce_scatter(piece, padded, reduction)
        self.all_gather(padded, piece)
        _bytes(y).copy_(_bytes(padded[: len(x)]))

    def all_gather(self, target: Any, source: Any) -> None:
        self._run("_allgather_base", _bytes(target), _bytes(source))

    def reduce_scatter(self, target: Any, source: Any, reduction: Reduction) -> None:
        y, x = _flat(target), _flat(source)
        if _is_native(x, reduction) and not self._is_gloo:  # That of gloo is an all-reduce.
            options = dist.ReduceScatterOptions()
            options.reduceOp = getattr(dist.ReduceOp, _OPS[reduction])
            self._run("_reduce_scatter_base", y, x, options)
            return
        self.all_to_all(pieces := torch.empty_like(x), x)
        _bytes(y).copy_(_bytes(_reduced(pieces.view(len(self._ranks), len(y)), reduction)))

    def all_to_all(self, target: Any, source: Any) -> None:
        self._run("alltoall_base", _bytes(target), _bytes(source), [], [], dist.AllToAllOptions())

    def broadcast(self, array: Any, root: int) -> None:
        options = dist.BroadcastOptions()
        options.rootRank = root
        self._run("broadcast", [_bytes(array)], options)

    def send(self, source: Any, peer: int) -> None:
        self._run("send", [_bytes(source)], peer, 0)

    def receive(self, target: Any, peer: int) -> None:
        self._run("recv", [_bytes(target)], peer, 0)

    def close(self) -> None:
        backend, self._backend = self._backend, None
        if backend is not None and not self._is_gloo:
            backend.shutdown()

    def _run(self, name: str, *arguments: Any) -> None:
        """On a GPU, only the current stream waits."""
        with lost(self._ranks):
            getattr(self._backend, name)(*arguments).wait()


def _flat(x: Any) -> torch.Tensor:
    tensor: torch.Tensor = TORCH.from_host(x, None) if isinstance(x, np.ndarray) else x
    return tensor.as_strided([tensor.numel()], [1])


def _bytes(x: Any) -> torch.Tensor:
    return _flat(x).view(torch.uint8)


def _is_native(x: torch.Tensor, reduction: Reduction) -> bool:
    return x.dtype in _INTEGERS or (x.is_floating_point() and reduction in ("sum", "prod"))


def _reduced(rows: torch.Tensor, reduction: Reduction) -> torch.Tensor:
    """torch lacks ops on wide unsigned types. Signed ones wrap alike, and order alike once shifted."""
    if signed := _SIGNED.get(rows.dtype):
        shift = torch.iinfo(signed).min if reduction in ("max", "min") else 0
        return _reduced(rows.view(signed) ^ shift, reduction) ^ shift
    if reduction in ("sum", "prod"):
        total: torch.Tensor = getattr(rows, reduction)(0, dtype=rows.dtype)
        return total
    return functools.reduce(torch.maximum if reduction == "max" else torch.minimum, rows)
