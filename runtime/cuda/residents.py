"""What one compiled function keeps on a GPU between calls: its constants, and words for kernels' faults."""

import ctypes
import threading
import weakref

from cuda.bindings import driver

from ...codegen.plan import FaultSlot
from ...shapes.dtypes import Array
from ...shapes.errors import InputError
from ..parameters import fault_error
from .context import Context, checked
from .memory import Constant


class FaultWord:
    """Host memory that kernels can write, so that looking at it neither copies nor waits."""

    def __init__(self, context: Context, slot: FaultSlot) -> None:
        self._context = context
        self._slot = slot
        with context:
            host = checked(driver.cuMemHostAlloc(4, driver.CU_MEMHOSTALLOC_DEVICEMAP), "pin host memory")
            context.free_with(self, driver.cuMemFreeHost, host)
            self.address = int(checked(driver.cuMemHostGetDevicePointer(host, 0), "map host memory"))
        self._word = ctypes.c_int32.from_address(int(host))
        self._word.value = 0

    def take(self) -> InputError | None:
        """The fault that was written since the last one was taken."""
        if not (code := self._word.value):
            return None
        self._context.synchronize()  # Or the rest of the faulty call could write it again.
        self._word.value = 0
        return fault_error(self._slot, code)


class Residents:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._constants: weakref.WeakValueDictionary[int, Constant] = weakref.WeakValueDictionary()
        self._words: dict[tuple[FaultSlot, bool], FaultWord] = {}
        self.unawaited: list[FaultWord] = []
        """The words of calls that return before their kernels have run."""
        self.awaiting = threading.Lock()
        """Calls that wait for their kernels share words too, and take turns so as to see only their own."""

    def constant(self, array: Array) -> Constant:
        """The one copy of `array`, which stays for as long as somebody holds it."""
        constant = self._constants.get(id(array))
        if constant is None:
            constant = self._constants[id(array)] = Constant(self._context, array)
        return constant

    def fault_word(self, slot: FaultSlot, *, awaited: bool) -> FaultWord:
        if (slot, awaited) not in self._words:
            word = self._words[slot, awaited] = FaultWord(self._context, slot)
            if not awaited:
                self.unawaited.append(word)
        return self._words[slot, awaited]
