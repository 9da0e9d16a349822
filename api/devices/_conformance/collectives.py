"""Checks of a device's own collectives. Each rank is a thread, with a device to itself."""

import threading
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any, get_args

import numpy as np

from dimfuse.runtime.collectives import Collectives, Group, Reduction
from dimfuse.runtime.device_array import DeviceArray
from dimfuse.runtime.pool import Pool
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, Array, DType

from .bench import Bench, NotApplicableError, check, require_same, side_by_side

_SIZES = 1, 2, 3, 4
_SHAPES_OF_DATA = [*product([FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT32, INT64], [5]), (FLOAT32, 30_001)]
_UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class _Rank:
    def __init__(self, bench: Bench, group: Group, ends: Collectives[DeviceArray]) -> None:
        self.bench, self.rank, self.size, self.ends = bench, group.rank, group.size, ends
        self._pool = Pool(bench.device, f"{bench.name}:{bench.index}", bench.stream)
        self._is_first = True

    def sources(self, dtype: DType, count: int) -> list[Array]:
        """Those of all the ranks. Their sums and products are exact in every type."""
        values = np.random.default_rng(count).choice([-3, -2, -1, 1, 2, 3], (self.size, count))
        return list(values.astype(dtype))

    def require(self, what: str, call: Callable[..., None], source: Array, want: Array, *more: Any) -> None:
        """``call(target, source, *more)`` must make `want`. The first source arrives behind a backlog."""
        bench, where = (
            self.bench,
            f"{what} of {source.size} {source.dtype.name} at rank {self.rank} of {self.size}",
        )
        with bench.scope():
            target, given = (self._pool.copy_of(np.full_like(x, 77)) for x in (want, source))
            pinned = bench.pinned(source)
            if self._is_first:
                bench.keep_busy(bench.stream)
            bench.queue_upload(given.address, pinned, bench.stream)
            call(target, given, *more)
            require_same(target.numpy(), want, where)
            require_same(given.numpy(), source, f"the source changed in {where}")
        self._is_first = False


def _collective(name: str) -> Callable[[Callable[[_Rank, DType, int], None]], None]:
    def register(body: Callable[[_Rank, DType, int], None]) -> None:
        check(f"collectives.{name}")(lambda bench: _in_groups(bench, body))

    return register


def _in_groups(bench: Bench, body: Callable[[_Rank, DType, int], None]) -> str:
    sizes = [size for size in _SIZES if size <= bench.count]
    # Backwards, so that a rank is not its device's index.
    benches = [bench.other((bench.index - rank) % bench.count) for rank in range(max(sizes))]

    def take_part(own: Bench, group: Group) -> bool:
        if (ends := own.device.collectives(group, own.stream)) is None:
            return False
        rank = _Rank(own, group, ends)
        for dtype, count in _SHAPES_OF_DATA:
            body(rank, dtype, count)
        ends.close()
        return True

    done = [
        size
        for size in sizes
        if all(
            side_by_side([partial(take_part, *pair) for pair in zip(benches, _groups(size), strict=False)])
        )
    ]
    if not done:
        raise NotApplicableError("the device has no collectives")
    return f"groups of {', '.join(map(str, done))}"


def _groups(size: int) -> list[Group]:
    barrier, board = threading.Barrier(size), [b""] * size

    def exchange(rank: int, message: bytes) -> list[bytes]:
        board[rank] = message
        barrier.wait()
        everyone = board.copy()
        barrier.wait()
        return everyone

    return [Group(rank=rank, size=size, exchange=partial(exchange, rank)) for rank in range(size)]


def _piece(array: Array, rank: _Rank) -> Array:
    return np.asarray(np.split(array, rank.size)[rank.rank])


def _reduced(sources: Sequence[Array], reduction: str) -> Array:
    return np.asarray(reduce(_UFUNCS[reduction], sources))


@_collective("all_reduce")
def all_reduce(rank: _Rank, dtype: DType, count: int) -> None:
    sources = rank.sources(dtype, count)
    for how in get_args(Reduction):
        rank.require(
            f"all_reduce({how})", rank.ends.all_reduce, sources[rank.rank], _reduced(sources, how), how
        )


@_collective("all_gather")
def all_gather(rank: _Rank, dtype: DType, count: int) -> None:
    sources = rank.sources(dtype, count)
    rank.require("all_gather", rank.ends.all_gather, sources[rank.rank], np.concatenate(sources))


@_collective("reduce_scatter")
def reduce_scatter(rank: _Rank, dtype: DType, count: int) -> None:
    sources = rank.sources(dtype, count * rank.size)
    for how in get_args(Reduction):
        want = _piece(_reduced(sources, how), rank)
        rank.require(f"reduce_scatter({how})", rank.ends.reduce_scatter, sources[rank.rank], want, how)


@_collective("all_to_all")
def all_to_all(rank: _Rank, dtype: DType, count: int) -> None:
    sources = rank.sources(dtype, count * rank.size)
    want = np.concatenate([_piece(source, rank) for source in sources])
    rank.require("all_to_all", rank.ends.all_to_all, sources[rank.rank], want)


@_collective("broadcast")
def broadcast(rank: _Rank, dtype: DType, count: int) -> None:
    def call(target: DeviceArray, source: DeviceArray, root: int) -> None:
        rank.bench.device.copy_within(target.address, source.address, source.nbytes, rank.bench.stream)
        rank.ends.broadcast(target, root)

    sources = rank.sources(dtype, count)
    for root in sorted({0, rank.size - 1}):
        rank.require(f"broadcast from {root}", call, sources[rank.rank], sources[root], root)


@_collective("send_receive")
def send_receive(rank: _Rank, dtype: DType, count: int) -> None:
    """Around a ring, in both directions. Rank 0 sends first, and the others receive first."""

    def call(target: DeviceArray, source: DeviceArray, step: int) -> None:
        send = partial(rank.ends.send, source, (rank.rank + step) % rank.size)
        receive = partial(rank.ends.receive, target, (rank.rank - step) % rank.size)
        for action in (receive, send) if rank.rank else (send, receive):
            action()

    sources = rank.sources(dtype, count)
    for step in (1, -1) if rank.size > 1 else ():
        rank.require(
            "send and receive", call, sources[rank.rank], sources[(rank.rank - step) % rank.size], step
        )
