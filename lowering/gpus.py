"""GPUs by name, for work that is done where none is at hand."""

from dataclasses import replace

from ..shapes.errors import DeviceError
from .limits import H100, DeviceLimits


def _earlier(
    capability: tuple[int, int], count: int, threads: int, shared_kib: int, cache_mib: int
) -> DeviceLimits:
    return replace(
        H100,
        capability=capability,
        multiprocessors=count,
        threads_per_multiprocessor=threads,
        shared_bytes_per_block=shared_kib * 2**10,
        cache_bytes=cache_mib * 2**20,
        blocks_per_cluster=1,
    )


GPUS = {
    "t4": _earlier((7, 5), count=40, threads=1024, shared_kib=64, cache_mib=4),
    "a100": _earlier((8, 0), count=108, threads=2048, shared_kib=163, cache_mib=40),
    "a10": _earlier((8, 6), count=72, threads=1536, shared_kib=99, cache_mib=6),
    "l4": _earlier((8, 9), count=58, threads=1536, shared_kib=99, cache_mib=48),
    "l40s": _earlier((8, 9), count=142, threads=1536, shared_kib=99, cache_mib=96),
    "rtx4090": _earlier((8, 9), count=128, threads=1536, shared_kib=99, cache_mib=72),
    "h100": H100,
    "h100-pcie": replace(H100, multiprocessors=114),
    "h200": H100,
    "b200": replace(H100, capability=(10, 0), multiprocessors=148, cache_bytes=126 * 2**20),
}


def gpu_named(name: str) -> DeviceLimits:
    """By its product's name. An architecture, such as "sm_80", stands for the first GPU that has it."""
    architectures = {"sm_{}{}".format(*limits.capability): limits for limits in reversed(GPUS.values())}
    known = GPUS | dict(sorted(architectures.items(), key=lambda item: item[1].capability))
    if name.lower() not in known:
        raise DeviceError(f"unknown GPU {name!r}; use one of {', '.join(known)}")
    return known[name.lower()]
