"""Reads a GPU's limits."""

from dataclasses import replace
from typing import Any

import pycuda.driver
from cuda.bindings import driver

from ...lowering.limits import PORTABLE_CLUSTER, DeviceLimits
from ...shapes.errors import DeviceError
from .context import checked
from .kernels import allow_resources, load_function

_EMPTY_KERNEL = b".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n\0"


def read_limits(device: Any) -> DeviceLimits:
    """The limits of a PyCUDA device, whose context is current."""

    def attribute(name: str) -> int:
        return int(device.get_attribute(getattr(pycuda.driver.device_attribute, name)))

    limits = DeviceLimits(
        capability=tuple(device.compute_capability()),
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        threads_per_multiprocessor=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        threads_per_block=attribute("MAX_THREADS_PER_BLOCK"),
        shared_bytes_per_block=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        cache_bytes=attribute("L2_CACHE_SIZE"),
        blocks_per_cluster=1,
        grid=(attribute("MAX_GRID_DIM_X"), attribute("MAX_GRID_DIM_Y"), attribute("MAX_GRID_DIM_Z")),
    )
    if limits.capability < (9, 0):
        return limits
    return replace(limits, blocks_per_cluster=_largest_cluster(limits))


def _largest_cluster(limits: DeviceLimits) -> int:
    """No attribute tells this, so ask about a kernel whose blocks each fill a multiprocessor."""
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = 32 * limits.multiprocessors, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = limits.threads_per_block, 1, 1
    config.sharedMemBytes = limits.shared_bytes_per_block
    try:
        function = load_function(_EMPTY_KERNEL, "empty")
        allow_resources(function, limits, limits.shared_bytes_per_block, 2 * PORTABLE_CLUSTER)
        blocks = checked(driver.cuOccupancyMaxPotentialClusterSize(function, config), "size a cluster")
    except DeviceError:  # The driver's compiler for PTX can be switched off, or missing from a container.
        return PORTABLE_CLUSTER
    return 1 << (max(int(blocks), 1).bit_length() - 1)
