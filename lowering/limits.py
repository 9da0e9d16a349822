"""What schedules need to know about a GPU."""

from dataclasses import dataclass

PORTABLE_CLUSTER = 8
"""Blocks in a cluster that every GPU with clusters can run, without opting in."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceLimits:
    capability: tuple[int, int]
    multiprocessors: int
    threads_per_multiprocessor: int
    threads_per_block: int
    shared_bytes_per_block: int  # The most that a kernel can opt in to.
    cache_bytes: int  # L2.
    blocks_per_cluster: int  # 1 where there are no thread-block clusters.
    grid: tuple[int, int, int]


H100 = DeviceLimits(
    capability=(9, 0),
    multiprocessors=132,
    threads_per_multiprocessor=2048,
    threads_per_block=1024,
    shared_bytes_per_block=227 * 1024,
    cache_bytes=50 * 2**20,
    blocks_per_cluster=8,
    grid=(2**31 - 1, 65535, 65535),
)
"""Stands in for a device when source is generated without one."""
