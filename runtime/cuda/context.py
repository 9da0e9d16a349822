"""A GPU's primary context, which torch and CuPy use too, and the driver's errors."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import pycuda.driver
from cuda.bindings import driver

from ...shapes.errors import DeviceError


def failure(status: Any, action: str) -> DeviceError:
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return DeviceError(f"the GPU is out of memory: cannot {action}")
    return DeviceError(f"cannot {action}: {status.name}")


def checked(reply: tuple[Any, ...], action: str) -> Any:
    """The value, if any, in the ``(status, value)`` that cuda-bindings returns."""
    if reply[0]:
        raise failure(reply[0], action)
    return reply[1] if len(reply) > 1 else None


def allocation_site(address: int) -> tuple[int, int]:
    """The index of the GPU, and the handle of the context, that own some memory."""
    names = driver.CUpointer_attribute
    index, context = (
        int(checked(driver.cuPointerGetAttribute(name, address), "find an array's GPU"))
        for name in (names.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, names.CU_POINTER_ATTRIBUTE_CONTEXT)
    )
    return index, context


class Context:
    """Current inside a `with` block, in any thread. Afterwards the thread has whatever it had before."""

    def __init__(self, device: Any) -> None:
        self._retained = device.retain_primary_context()
        self.handle: int = self._retained.handle
        self._native = driver.CUcontext(self.handle)

    def __enter__(self) -> None:
        (status,) = driver.cuCtxPushCurrent(self._native)
        if status:
            raise failure(status, "enter the GPU's context")

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()

    @contextlib.contextmanager
    def for_pycuda(self) -> Iterator[None]:
        """Be on PyCUDA's own stack too. It aborts the process if a thread ends with anything left on it."""
        before = checked(driver.cuCtxGetCurrent(), "find the current context")
        self._retained.push()
        try:
            yield
        finally:
            pycuda.driver.Context.pop()
            if int(before):  # PyCUDA restores the top of its own stack, which need not be the driver's.
                driver.cuCtxSetCurrent(before)

    def synchronize(self) -> None:
        with self:
            checked(driver.cuCtxSynchronize(), "finish the GPU's work")

    def free_with(self, owner: object, free: Callable[[Any], object], memory: Any) -> None:
        """Call the driver's `free(memory)` once `owner` is gone. It waits for kernels in flight."""

        def release() -> None:
            with self:
                free(memory)

        weakref.finalize(owner, release).atexit = False
