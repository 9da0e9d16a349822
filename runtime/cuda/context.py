"""A GPU's primary context, which torch and CuPy use too, and the driver's errors."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from cuda.bindings import driver

from ...shapes.errors import DeviceError
from ..pool import OutOfMemoryError

DEFAULT_STREAM = 0
THREAD_STREAM = 2
"""CU_STREAM_PER_THREAD: another stream in each thread. Each takes turns with the default stream."""

NON_BLOCKING = int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


def out_of_memory(what: object) -> OutOfMemoryError:
    return OutOfMemoryError(f"the GPU is out of memory: {what}")


def failure(status: Any, action: str) -> DeviceError:
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return out_of_memory(f"cannot {action}")
    return DeviceError(f"cannot {action}: {status.name}")


def checked(reply: tuple[Any, ...], action: str) -> Any:
    """The value, if any, in the ``(status, value)`` that cuda-bindings returns."""
    if reply[0]:
        raise failure(reply[0], action)
    return reply[1] if len(reply) > 1 else None


def allocation_site(address: int) -> tuple[int, int]:
    """The index of the GPU, and the handle of the context, that own some memory. A pool's has no context."""
    names = driver.CUpointer_attribute
    index, context = (
        int(checked(driver.cuPointerGetAttribute(name, address), "find an array's GPU"))
        for name in (names.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, names.CU_POINTER_ATTRIBUTE_CONTEXT)
    )
    return index, context


class Context:
    """Current inside a `with` block, in any thread. Afterwards the thread has whatever it had before."""

    def __init__(self, retained: Any, index: int) -> None:
        """`retained` is PyCUDA's object for the primary context of GPU `index`."""
        self.index = index
        self.handle: int = retained.handle
        self.capture_lock = threading.Lock()
        """Held while we capture a stream, when the driver may forbid waiting for the whole context."""
        self._retained = retained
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
            self._retained.pop()
            if int(before):  # PyCUDA restores the top of its own stack, which need not be the driver's.
                driver.cuCtxSetCurrent(before)

    def synchronize(self) -> None:
        with self.capture_lock, self:
            checked(driver.cuCtxSynchronize(), "finish the GPU's work")

    def free_with(self, owner: object, free: Callable[..., object], *arguments: Any) -> None:
        """Call the driver's `free(*arguments)` once `owner` is gone."""
        weakref.finalize(owner, self.free, free, *arguments).atexit = False

    def free(self, free: Callable[..., object], *arguments: Any) -> None:
        """Garbage may be collected during the user's capture, which a strict mode would spoil."""
        with self:
            _, mode = driver.cuThreadExchangeStreamCaptureMode(RELAXED)
            free(*arguments)
            driver.cuThreadExchangeStreamCaptureMode(mode)
