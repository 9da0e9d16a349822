"""The CUDA device. Only its first use loads PyCUDA and cuda-bindings, so the rest works without."""

from typing import TYPE_CHECKING, cast

from ...shapes.errors import DeviceError
from ..registry import UnavailableError, family

if TYPE_CHECKING:
    from .device import CudaDevice
    from .executor import CudaExecutor


def device_class() -> type["CudaDevice"]:
    """What the registry loads for "cuda"."""
    try:
        from . import opening  # noqa: F401  (It needs PyCUDA, which is the likeliest to be missing.)
        from .device import CudaDevice
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise DeviceError(f"{package} is not installed (pip install 'dimfuse[cuda]')") from error
    except ImportError as error:
        raise DeviceError(f"the CUDA driver cannot be loaded ({error})") from error
    return CudaDevice


def open_gpu(index: int = 0) -> "CudaExecutor":
    """The process's one executor for a GPU. Raises `DeviceError`, with the reason, if it is unusable."""
    try:
        return cast("CudaExecutor", family("cuda").started(index).executor)
    except UnavailableError as error:
        raise DeviceError(f"No usable GPU: {error.reason}") from None


def synchronize() -> None:
    """Wait for every GPU that dimfuse has used. Raises `InputError` if a kernel met an index out of range."""
    for index in family("cuda").running():
        open_gpu(index).synchronize()


def gpu_holding(address: int) -> int | None:
    """The index of the GPU in whose primary context, or pool, `address` lies, if dimfuse can use it."""
    try:
        from .context import allocation_site

        index, context = allocation_site(address)
        return index if context in (open_gpu(index).context.handle, 0) else None
    except (ImportError, DeviceError):
        return None
