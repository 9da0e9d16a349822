"""Checks that copies and fills write the right bytes, and no others."""

from collections.abc import Callable, Iterator

import numpy as np

from dimfuse.shapes.dtypes import Array

from .bench import Bench, check, require_same

_MARGIN = 64


def _ranges(bench: Bench) -> Iterator[tuple[int, int]]:
    """Offsets and sizes."""
    for nbytes in (1, 2, 7, 16, 1000, 4099, bench.at_most(2**20) - 5):
        yield from ((offset, nbytes) for offset in (0, 3, 32))


def require_writes(bench: Bench, write: Callable[[int], None], want: Array, offset: int, what: str) -> None:
    """``write(address)`` must put `want` there, `offset` bytes into an allocation."""
    whole = bench.noise(offset + want.nbytes + _MARGIN).copy()
    write((address := bench.holding(whole)) + offset)
    whole[offset : offset + want.nbytes] = want.reshape(-1).view(np.uint8)
    require_same(bench.read(address, whole.nbytes), whole, f"{what}, {want.nbytes} bytes at offset {offset}")


@check("copies.to_device")
def to_device(bench: Bench) -> None:
    for offset, nbytes in _ranges(bench):
        data = bench.noise(nbytes + 1)[1:]
        source = data if offset else bench.pinned(data)

        def copy(target: int, source: Array = source) -> None:
            bench.queue_upload(target, source, bench.stream)

        require_writes(bench, copy, data, offset, "copy_to_device")


@check("copies.to_host")
def to_host(bench: Bench) -> None:
    for offset, nbytes in _ranges(bench):
        data, want = bench.noise(offset + nbytes + _MARGIN), bench.noise(1 + nbytes + _MARGIN).copy()
        got = want.copy() if offset else bench.pinned(want)
        bench.queue_download(got[1 : 1 + nbytes], bench.holding(data) + offset, bench.stream)
        bench.device.synchronize_stream(bench.stream)
        want[1 : 1 + nbytes] = data[offset : offset + nbytes]
        require_same(got, want, f"copy_to_host, {nbytes} bytes at offset {offset}")


@check("copies.within")
def within(bench: Bench) -> None:
    _between(bench, bench)


@check("copies.between_devices")
def between_devices(bench: Bench) -> str:
    peer = bench.other((bench.index - 1) % bench.count)
    _between(bench, peer, as_peer=True)
    return f"from device {peer.index}"


def _between(bench: Bench, peer: Bench, *, as_peer: bool = False) -> None:
    for offset, nbytes in _ranges(bench):
        data = peer.noise(nbytes + 5)
        source = peer.holding(data)

        def copy(target: int, start: int = source + 5, nbytes: int = nbytes) -> None:
            if as_peer:
                bench.device.copy_from_peer(target, peer.device, start, nbytes, bench.stream)
            else:
                bench.device.copy_within(target, start, nbytes, bench.stream)

        require_writes(bench, copy, data[5:], offset, "copy_from_peer" if as_peer else "copy_within")
        require_same(peer.read(source, data.nbytes), data, "the source of a copy changed")


@check("copies.fill")
def fill(bench: Bench) -> None:
    for pattern in (b"\0", b"\xc3", b"\x01\xfe", b"\x01\x02\x03\xf4"):
        for offset, count in (0, 1), (len(pattern), 7), (32, 10_001):

            def write(target: int, pattern: bytes = pattern, count: int = count) -> None:
                bench.device.fill(target, pattern, count, bench.stream)

            want = np.frombuffer(pattern * count, np.uint8)
            require_writes(bench, write, want, offset, f"fill with {pattern.hex()}")
