"""Opens a GPU through PyCUDA, and reads its limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pycuda.driver

from ...lowering.limits import PORTABLE_CLUSTER, DeviceLimits
from ...shapes.errors import DeviceError
from .context import Context

_OLDEST_CAPABILITY = (7, 5)
_FIRST_WITH_CLUSTERS = (9, 0)


def count_gpus() -> int:
    with _driver_errors():
        pycuda.driver.init()
        return int(pycuda.driver.Device.count())


def open_context(index: int) -> tuple[Context, DeviceLimits]:
    with _driver_errors():
        pycuda.driver.init()
        device = pycuda.driver.Device(index)
        if device.compute_capability() < _OLDEST_CAPABILITY:
            raise DeviceError(f"the {device.name()} is too old; kernels need compute capability 7.5")
        return Context(device.retain_primary_context(), index), _limits(device)


@contextmanager
def _driver_errors() -> Iterator[None]:
    try:
        yield
    except pycuda.driver.Error as error:
        raise DeviceError(f"the CUDA driver cannot start ({error})") from error


def _limits(device: Any) -> DeviceLimits:
    def attribute(name: str) -> int:
        return int(device.get_attribute(getattr(pycuda.driver.device_attribute, name)))

    capability = tuple(device.compute_capability())
    return DeviceLimits(
        capability=capability,
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        threads_per_multiprocessor=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        threads_per_block=attribute("MAX_THREADS_PER_BLOCK"),
        shared_bytes_per_block=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        cache_bytes=attribute("L2_CACHE_SIZE"),
        blocks_per_cluster=PORTABLE_CLUSTER if capability >= _FIRST_WITH_CLUSTERS else 1,
        grid=(attribute("MAX_GRID_DIM_X"), attribute("MAX_GRID_DIM_Y"), attribute("MAX_GRID_DIM_Z")),
    )
