"""Checks of the allocator, and of the state that each device has."""

import random
from functools import partial
from itertools import pairwise

import numpy as np

from dimfuse.runtime.interface import download, upload
from dimfuse.shapes.signature import ALIGNMENT

from .bench import BYTE, Bench, FaultError, check, require, require_same, side_by_side

_SIZES = 1, 3, 16, 17, 255, 256, 1000, 4096, 65537, 2**20 + 1
_MOST_DEVICES = 256


@check("memory.distinct")
def distinct(bench: Bench) -> None:
    """Also for memory that has been freed, and is handed out again."""
    device, choices, live = bench.device, random.Random(0), dict[int, np.ndarray]()
    bench.defer(lambda: [device.free(address, bench.stream) for address in live])
    for _ in range(4):
        for nbytes in map(bench.at_most, choices.sample(_SIZES, len(_SIZES))):
            address = device.allocate(nbytes, bench.stream)
            require(isinstance(address, int), f"allocate returned {address!r}, which is no integer")
            require(address not in live, f"two allocations have the address {address:#x}")
            live[address] = bench.noise(nbytes)
            require(not address % ALIGNMENT, f"the address {address:#x} is no multiple of {ALIGNMENT}")
            for low, high in pairwise(sorted(live)):
                require(low + live[low].nbytes <= high, f"the allocations at {low:#x} and {high:#x} overlap")
            bench.write(address, live[address])
        for address, data in live.items():
            require_same(bench.read(address, data.nbytes), data, "an allocation changed with another")
        for address in choices.sample(sorted(live), len(live) // 2):
            device.free(address, bench.stream)
            del live[address]


@check("memory.statistics")
def statistics(bench: Bench) -> None:
    device, nbytes = bench.device, bench.at_most(300_000)
    before = device.memory_stats()
    addresses = [device.allocate(nbytes, bench.stream) for _ in range(3)]
    device.synchronize_stream(bench.stream)
    during = device.memory_stats()
    for address in addresses:
        device.free(address, bench.stream)
    device.synchronize_stream(bench.stream)
    after = device.memory_stats()
    require(during.in_use >= before.in_use + 3 * nbytes, f"{3 * nbytes} bytes took {before} to {during}")
    require(after.in_use == before.in_use, f"in_use was {before.in_use}, and is {after.in_use} after freeing")
    require(
        after.peak >= during.peak >= during.in_use, f"the peak is too low in {during}, or then in {after}"
    )
    require(during.capacity is None or during.capacity >= during.peak, f"{during} exceeds its capacity")


@check("memory.exhaustion")
def exhaustion(bench: Bench) -> None:
    capacity = bench.device.memory_stats().capacity
    nbytes = 2**62 if capacity is None else capacity + 2**20
    try:
        bench.allocate(nbytes)
    except MemoryError:
        data = bench.noise(1000)
        require_same(bench.read(bench.holding(data), 1000), data, "after running out of memory")
    else:
        raise FaultError(f"allocating {nbytes} bytes did not raise MemoryError")


@check("memory.pinned")
def pinned(bench: Bench) -> None:
    originals = [bench.noise(nbytes) for nbytes in _SIZES]
    for copy, original in zip([*map(bench.pinned, originals)], originals, strict=True):
        require_same(copy, original, "pinned memory changed with another allocation")


@check("memory.threads")
def threads(bench: Bench) -> None:
    device = bench.device

    def work(stream: object, samples: list[np.ndarray]) -> None:
        for data in samples:
            address = device.allocate(data.nbytes, stream)
            upload(device, address, data, stream)
            got = download(device, address, np.empty(data.nbytes, BYTE), stream)
            device.free(address, stream)
            require_same(got, data, "with several threads, each on its own stream")

    jobs = [partial(work, bench.new_stream(), [bench.noise(100 + k) for k in range(50)]) for _ in range(4)]
    side_by_side(jobs)


@check("state.every_device")
def every_device(bench: Bench) -> str:
    """They all run at once, and none sees another's memory or statistics."""
    step = -(-bench.count // _MOST_DEVICES)
    benches = [bench.other(index) for index in range(bench.count - 1, -1, -step)]
    before = [each.device.memory_stats().in_use for each in benches]
    held = []
    for each, in_use in zip(benches, before, strict=True):
        is_own = each.device.memory_stats().in_use == in_use
        require(is_own, f"in_use of device {each.index} changed with an allocation on another")
        held.append((data := each.noise(4096), each.holding(data)))
    for each, (data, address) in zip(benches, held, strict=True):
        require_same(each.read(address, data.nbytes), data, f"device {each.index} lost its data")
    return f"{len(benches)} of {bench.count}"
