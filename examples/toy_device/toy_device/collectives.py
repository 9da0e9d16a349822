"""Collectives over a local socket between each pair of ranks, which may be processes or threads."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import reduce
from multiprocessing.connection import Client, Listener
from typing import Any

import numpy as np

from dimfuse import DeviceArray
from dimfuse.devices import Group

from .streams import Stream

_UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class Links:
    """`flat` gives the elements of an array on the device."""

    def __init__(self, group: Group, stream: Stream, flat: Callable[[DeviceArray], np.ndarray]) -> None:
        self._rank, self._size, self._stream, self._flat = group.rank, group.size, stream, flat
        self._peers: dict[int, Any] = {}
        secret = group.exchange(os.urandom(16))[0]
        with Listener(family="AF_UNIX", backlog=group.size, authkey=secret) as listener:
            addresses = group.exchange(os.fsencode(listener.address))
            for peer in range(group.rank):
                self._peers[peer] = Client(os.fsdecode(addresses[peer]), authkey=secret)
                self._peers[peer].send_bytes(str(group.rank).encode())
            for _ in range(group.rank + 1, group.size):
                connection = listener.accept()
                self._peers[int(connection.recv_bytes())] = connection

    def all_reduce(self, target: DeviceArray, source: DeviceArray, reduction: str) -> None:
        self._trade(
            target, [self._flat(source)] * self._size, lambda parts: reduce(_UFUNCS[reduction], parts)
        )

    def all_gather(self, target: DeviceArray, source: DeviceArray) -> None:
        self._trade(target, [self._flat(source)] * self._size, np.concatenate)

    def reduce_scatter(self, target: DeviceArray, source: DeviceArray, reduction: str) -> None:
        self._trade(target, self._pieces(source), lambda parts: reduce(_UFUNCS[reduction], parts))

    def all_to_all(self, target: DeviceArray, source: DeviceArray) -> None:
        self._trade(target, self._pieces(source), np.concatenate)

    def broadcast(self, array: DeviceArray, root: int) -> None:
        if self._rank != root:
            self.receive(array, root)
        for peer in self._peers if self._rank == root else ():
            self.send(array, peer)

    def send(self, source: DeviceArray, peer: int) -> None:
        self._stream.queue(self._send, self._flat(source), peer)

    def receive(self, target: DeviceArray, peer: int) -> None:
        result = self._flat(target)
        self._stream.queue(lambda: np.copyto(result, self._receive(result.dtype, peer)))

    def close(self) -> None:
        for connection in self._peers.values():
            self._stream.queue(connection.close)

    def _pieces(self, source: DeviceArray) -> list[np.ndarray]:
        return np.split(self._flat(source), self._size)

    def _trade(
        self, target: DeviceArray, outgoing: Sequence[np.ndarray], combine: Callable[..., Any]
    ) -> None:
        """Rank `k` gets ``outgoing[k]``. `target` is made of what comes from each rank."""
        result = self._flat(target)

        def trade() -> None:
            # In threads, or two ranks that both send much would wait for each other.
            senders = [
                threading.Thread(target=self._send, args=(outgoing[k], k), daemon=True) for k in self._peers
            ]
            for sender in senders:
                sender.start()
            parts = {peer: self._receive(result.dtype, peer) for peer in self._peers}
            for sender in senders:
                sender.join()
            result[...] = combine([parts.get(k, outgoing[k]) for k in range(self._size)])

        self._stream.queue(trade)

    def _send(self, elements: np.ndarray, peer: int) -> None:
        self._peers[peer].send_bytes(elements.tobytes())

    def _receive(self, dtype: np.dtype, peer: int) -> np.ndarray:
        return np.frombuffer(self._peers[peer].recv_bytes(), dtype)
