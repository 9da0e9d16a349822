"""The CUDA device. Only `open_gpu` loads PyCUDA and cuda-bindings, so the rest of dimfuse works without."""

import threading
from typing import TYPE_CHECKING

from ...shapes.errors import DeviceError

if TYPE_CHECKING:
    from .device import CudaDevice

_OPENING = threading.Lock()
_GPUS: dict[int, "CudaDevice | str"] = {}  # Each that was asked for, or why it is unusable.


def open_gpu(index: int = 0) -> "CudaDevice":
    """The process's one device object for a GPU. Raises `DeviceError`, with the reason, if it is unusable."""
    with _OPENING:
        device = _GPUS.get(index) or _GPUS.setdefault(index, _open(index))
    if isinstance(device, str):
        raise DeviceError(f"No usable GPU: {device}")
    return device


def synchronize() -> None:
    """Wait for every GPU that dimfuse has used. Raises `InputError` if a kernel met an index out of range."""
    for device in list(_GPUS.values()):
        if not isinstance(device, str):
            device.synchronize()


def _open(index: int) -> "CudaDevice | str":
    try:
        from .opening import open_device

        return open_device(index)
    except ModuleNotFoundError as error:
        return f"{str(error.name).partition('.')[0]} is not installed (pip install 'dimfuse[cuda]')"
    except ImportError as error:
        return f"the CUDA driver cannot be loaded ({error})"
    except DeviceError as error:
        return str(error)


def gpu_holding(address: int) -> int | None:
    """The index of the GPU in whose primary context, or pool, `address` lies, if dimfuse can use it."""
    try:
        from .context import allocation_site

        index, context = allocation_site(address)
        return index if context in (open_gpu(index).context.handle, 0) else None
    except (ImportError, DeviceError):
        return None
