"""How kernels tell the host of a bad index: through host memory that the GPU can write.

A call that has no fault pays nothing on the GPU, and looking for one neither copies nor waits.
"""

import ctypes
import threading
from collections.abc import Iterable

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
        self.announced: set[int] = set()  # Words that another thread has reported, and their own has not.

    def fault(self, index: int) -> InputError:
        return fault_error(self.slots[index], self.words[index])


class _Own(threading.local):
    """The words of the current thread. No later thread inherits them, so none inherits its faults."""

    def __init__(self) -> None:
        self.addresses: dict[FaultSlot, int] = {}
        self.indices: dict[_Page, list[int]] = {}


class Faults:
    """A word for each thread and distinct fault slot, shared by all the plans that have that slot."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pages: list[_Page] = []
        self._own = _Own()
        self._lock = threading.Lock()

    def address(self, slot: FaultSlot) -> int:
        """Of the current thread's word for `slot`."""
        return self._own.addresses.get(slot) or self._add(slot)

    def take(self) -> InputError | None:
        """The faults of the current thread's calls since it last took any. They are cleared."""
        for page in self._own.indices:
            if not _BLANK.startswith(page.words):  # One memcmp, for every call comes through here.
                return _joined(self._clear_own())
        return None

    def take_all(self) -> InputError | None:
        """Those, and once each the faults of other threads, which stay for those threads to take too."""
        faults = self._clear_own()
        with self._lock:
            for page in self._pages:
                if not _BLANK.startswith(page.words):
                    new = {index for index in range(len(page.slots)) if page.words[index]} - page.announced
                    page.announced |= new
                    faults += [InputError(f"{page.fault(index)}, in another thread") for index in sorted(new)]
        return _joined(faults)

    def _add(self, slot: FaultSlot) -> int:
        with self._lock:
            if not self._pages or len(self._pages[-1].slots) == _PAGE_WORDS:
                with self._context:
                    self._pages.append(_Page())
            page = self._pages[-1]
            index = len(page.slots)
            page.slots.append(slot)
        self._own.indices.setdefault(page, []).append(index)
        return self._own.addresses.setdefault(slot, page.address + _WORD_BYTES * index)

    def _clear_own(self) -> list[InputError]:
        if not self._written():
            return []
        self._context.synchronize()  # Or the rest of the faulty call could write its word again.
        faults = []
        with self._lock:
            for page, index in self._written():
                faults.append(page.fault(index))
                page.words[index] = 0
                page.announced.discard(index)
        return faults

    def _written(self) -> list[tuple[_Page, int]]:
        return [(page, k) for page, indices in self._own.indices.items() for k in indices if page.words[k]]


def _joined(faults: Iterable[InputError]) -> InputError | None:
    messages = dict.fromkeys(map(str, faults))
    return InputError("; ".join(messages)) if messages else None


def earlier(fault: InputError) -> InputError:
    """The error for a fault whose call has returned already."""
    return InputError(f"{fault} (in an earlier call on this GPU, whose results are invalid)")
