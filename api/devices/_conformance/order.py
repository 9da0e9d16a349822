"""Checks of streams and events. Each queues its work behind a backlog, where a wrong order shows."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from dimfuse.runtime.interface import random_words
from dimfuse.shapes.dtypes import Array

from .bench import Bench, check, require, require_same

_NBYTES, _ROUNDS = 4096, 3
_POLL_SECONDS = 1e-4

Writer = Callable[[int, int], None]
"""It takes a target and a source on the device, and queues work on the bench's stream."""


def _require_in_order(bench: Bench, what: str, write: Writer, new: Array) -> None:
    """`write` must follow the last reader of its target and the writer of its source, which holds `new`."""
    for _ in range(_ROUNDS):
        old, stream = bench.noise(_NBYTES), bench.stream
        target, source = bench.holding(old), bench.holding(bench.noise(_NBYTES))
        fresh, before, after = bench.pinned(new), bench.pinned(~old), bench.pinned(~new)
        bench.keep_busy(stream)
        bench.queue_download(before, target, stream)
        bench.queue_upload(source, fresh, stream)
        write(target, source)
        bench.queue_download(after, target, stream)
        bench.device.synchronize_stream(stream)
        require_same(before, old, f"{what} overtook an earlier copy_to_host, or that was not waited for")
        require_same(after, new, f"{what} and the copies around it did not run in the order of their stream")


@check("streams.copies")
def copies(bench: Bench) -> None:
    device, stream, new = bench.device, bench.stream, bench.pinned(bench.noise(_NBYTES))
    peer = bench.other((bench.index - 1) % bench.count)
    remote = peer.holding(new)
    writers: dict[str, Writer] = {
        "copy_to_device": lambda target, _: bench.queue_upload(target, new, stream),
        "copy_within": lambda target, source: device.copy_within(target, source, _NBYTES, stream),
        "copy_from_peer": lambda target, _: device.copy_from_peer(
            target, peer.device, remote, _NBYTES, stream
        ),
    }
    for what, write in writers.items():
        _require_in_order(bench, what, write, new)


@check("streams.fill")
def fill(bench: Bench) -> None:
    def write(target: int, source: int) -> None:
        bench.device.fill(target, b"\7", _NBYTES, bench.stream)

    _require_in_order(bench, "fill", write, np.full(_NBYTES, 7, np.uint8))


@check("streams.random")
def random(bench: Bench) -> None:
    def write(target: int, source: int) -> None:
        bench.device.random(target, _NBYTES // 4, 1, 0, bench.stream)

    _require_in_order(bench, "random", write, random_words(_NBYTES // 4, 1, 0).view(np.uint8))


@check("streams.free")
def free(bench: Bench) -> None:
    """Memory that a queued copy has yet to read must not be reused on another stream."""
    device, busy, other = bench.device, bench.new_stream(), bench.new_stream()
    for _ in range(_ROUNDS):
        data = bench.noise(_NBYTES)
        source, got, junk = bench.pinned(data), bench.pinned(~data), bench.pinned(~data)
        bench.queue_upload(address := device.allocate(_NBYTES, busy), source, busy)
        device.synchronize_stream(busy)
        bench.keep_busy(busy)
        bench.queue_download(got, address, busy)
        device.free(address, busy)
        bench.queue_upload(address := device.allocate(_NBYTES, other), junk, other)
        device.free(address, other)
        for stream in other, busy:
            device.synchronize_stream(stream)
        require_same(got, data, "freed memory was reused before its stream had done with it")


class _Marked:
    """An event that is recorded after a late copy to the device, and one back."""

    def __init__(self, bench: Bench, event: Any) -> None:
        self.data = bench.noise(_NBYTES)
        self.address, source = bench.holding(~self.data), bench.pinned(self.data)
        self.arrived, self.spare = bench.pinned(~self.data), bench.pinned(~self.data)
        bench.keep_busy(bench.stream)
        bench.queue_upload(self.address, source, bench.stream)
        bench.queue_download(self.arrived, self.address, bench.stream)
        bench.device.record_event(event, bench.stream)


@check("events.synchronize")
def synchronize(bench: Bench) -> None:
    event = bench.new_event()  # Each round records it anew.
    for _ in range(_ROUNDS):
        marked = _Marked(bench, event)
        bench.device.synchronize_event(event)
        require_same(
            marked.arrived.copy(), marked.data, "synchronize_event returned before its work was done"
        )
        require(bench.device.query_event(event), "query_event is false after synchronize_event")


@check("events.query")
def query(bench: Bench) -> None:
    event = bench.new_event()
    for _ in range(_ROUNDS):
        marked = _Marked(bench, event)
        for _ in range(100):
            if bench.device.query_event(event):
                require_same(
                    marked.arrived.copy(), marked.data, "query_event is true before its work is done"
                )
                break
            time.sleep(_POLL_SECONDS)
        bench.device.synchronize_stream(bench.stream)
        require(bench.device.query_event(event), "query_event is false after synchronize_stream")


@check("events.wait")
def wait(bench: Bench) -> None:
    device, event, waiting, idle = bench.device, bench.new_event(), bench.new_stream(), bench.new_stream()
    for turn in range(2 * _ROUNDS):
        marked = _Marked(bench, event)
        device.wait_event(waiting, event)
        if turn % 2:
            device.record_event(event, idle)  # It must not affect the wait that is queued.
        bench.queue_download(marked.spare, marked.address, waiting)
        device.synchronize_stream(waiting)
        require_same(marked.spare.copy(), marked.data, "a stream did not wait for an event")
