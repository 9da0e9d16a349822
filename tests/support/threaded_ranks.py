"""Ranks as threads of this process, with collectives that count the bytes which a ring would send."""

import queue
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dimfuse import DeviceError
from dimfuse.runtime.distributed.world import World, within

UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class Post:
    """A queue for each group, sender and receiver."""

    def __init__(self):
        self._queues, self._lock = defaultdict(queue.SimpleQueue), threading.Lock()
        self.failed = threading.Event()

    def box(self, *key):
        with self._lock:
            return self._queues[key]


class ThreadCollectives:
    """Built on sends and receives alone, so that what they carry is what is counted."""

    def __init__(self, world, ranks):
        self._world, self._ranks, self._place = world, ranks, ranks.index(world.rank)

    def send(self, source, peer):
        self._world.sent += source.nbytes * (peer != self._place)
        self._world.post.box(self._ranks, self._place, peer).put(source.copy())

    def receive(self, target, peer):
        box = self._world.post.box(self._ranks, peer, self._place)
        for _ in range(2000):
            try:
                message = box.get(timeout=0.01)
            except queue.Empty:
                if self._world.post.failed.is_set():
                    break
            else:
                assert (message.dtype, message.size) == (target.dtype, target.size)
                target[...] = message.reshape(target.shape)
                return
        raise DeviceError(f"rank {self._ranks[peer]} sent nothing")

    def all_to_all(self, target, source):
        self._trade(self._pieces(target), self._pieces(source))

    def all_gather(self, target, source):
        self._trade(self._pieces(target), [source] * len(self._ranks))

    def reduce_scatter(self, target, source, reduction):
        self.all_to_all(pieces := np.empty_like(source), source)
        target.reshape(-1)[...] = UFUNCS[reduction].reduce(self._pieces(pieces), dtype=source.dtype)

    def all_reduce(self, target, source, reduction):
        before, count = self._world.sent, len(self._ranks)
        self.all_gather(rows := np.empty((count, *source.shape), source.dtype), source)
        target[...] = UFUNCS[reduction].reduce(rows, dtype=source.dtype)
        self._world.sent = before + 2 * (count - 1) * source.nbytes // count

    def close(self):
        pass

    def _pieces(self, array):
        return array.reshape(len(self._ranks), -1)

    def _trade(self, targets, sources):
        for peer, source in enumerate(sources):
            self.send(source, peer)
        for peer, target in enumerate(targets):
            self.receive(target, peer)


class ThreadWorld(World):
    def __init__(self, rank, size, post):
        super().__init__(rank, size, rank)
        self.post, self.sent = post, 0

    def connect(self, ranks):
        return ThreadCollectives(self, ranks)


def on_ranks(size, function):
    """``function(world)`` on each rank. It raises the first error that is not a mere result of another."""
    post = Post()

    def as_rank(rank):
        with within(world := ThreadWorld(rank, size, post)):
            try:
                return function(world)
            except BaseException:
                post.failed.set()
                raise

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(as_rank, rank) for rank in range(size)]
    errors = [error for future in futures if (error := future.exception())]
    for error in sorted(errors, key=lambda error: isinstance(error, DeviceError)):
        raise error
    return [future.result() for future in futures]
