"""How kernels tell the host of a bad index: through host memory that the GPU can write.

A call that has no fault pays nothing on the GPU, and looking for one neither copies nor waits.
"""

import ctypes
import threading

from cuda.bindings import driver

from ...codegen.plan import FaultSlot
from ...shapes.errors import InputError
from ..parameters import fault_error
from .context import Context, checked

_WORD_BYTES = 4
_PAGE_WORDS = 1024
_BLANK = bytes(_WORD_BYTES * _PAGE_WORDS)


class _Page:
    """Pinned words. They are never freed, since a kernel in flight may outlive the function it came from."""

    def __init__(self) -> None:
        host = checked(driver.cuMemHostAlloc(len(_BLANK), driver.CU_MEMHOSTALLOC_DEVICEMAP), "pin memory")
        ctypes.memset(host, 0, len(_BLANK))
        self.address = int(checked(driver.cuMemHostGetDevicePointer(host, 0), "map pinned memory"))
        self.words = memoryview((ctypes.c_char * len(_BLANK)).from_address(host)).cast("B").cast("i")
        self.slots: list[FaultSlot] = []


class Faults:
    """A word for each distinct fault slot, shared by all the plans that have it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pages: list[_Page] = []
        self._addresses: dict[FaultSlot, int] = {}
        self._lock = threading.Lock()

    def address(self, slot: FaultSlot) -> int:
        with self._lock:
            if slot not in self._addresses:
                if len(self._addresses) % _PAGE_WORDS == 0:
                    with self._context:
                        self._pages.append(_Page())
                page = self._pages[-1]
                self._addresses[slot] = page.address + _WORD_BYTES * len(page.slots)
                page.slots.append(slot)
            return self._addresses[slot]

    def take(self) -> InputError | None:
        """One of the faults that were written since the last was taken. All of them are cleared."""
        for page in self._pages:
            if not _BLANK.startswith(page.words):  # One memcmp, for every call comes through here.
                return self._clear()
        return None

    def _clear(self) -> InputError | None:
        faults = []
        with self._lock:
            self._context.synchronize()  # Or the rest of the faulty call could write its word again.
            for page in self._pages:
                for index, slot in enumerate(page.slots):
                    if code := page.words[index]:
                        page.words[index] = 0
                        faults.append(fault_error(slot, code))
        return faults[0] if faults else None


def earlier(fault: InputError) -> InputError:
    """The error for a fault whose call has returned already."""
    return InputError(f"{fault} (in an earlier call on this GPU, whose results are invalid)")
