"""Queues a plan's steps on a stream. This is all that a warm call on GPU arrays does, so it does little."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ...codegen.plan import ConstantSlot, FaultSlot, InputSlot, MatmulStep, OutputSlot, Plan
from ...shapes.errors import DeviceError
from .arena import lay_out
from .blas import WORKSPACE_BYTES
from .context import Context
from .faults import Faults, earlier
from .libraries import Library
from .memory import Constant, Constants

Action: TypeAlias = Callable[[Sequence[int], int], None]
"""A prepared step. It takes the address of each slot, with cuBLAS's workspace last, and a stream."""

WORKSPACE = -1


class PlanRunner:
    """`readers` turn each argument into the eight bytes that kernels get for it.

    The plan's kernels write to `faults`. A call first reports its thread's `late_faults`.
    """

    def __init__(
        self,
        plan: Plan,
        actions: Sequence[Action],
        readers: Sequence[Callable[[Any], int]],
        *,
        context: Context,
        library: Library,
        constants: Constants,
        faults: Faults,
        late_faults: Faults,
    ) -> None:
        self._actions = actions
        self._context = context
        self._library = library
        self._fault_address = faults.address
        self._late_fault = late_faults.take
        self._lock = threading.Lock()  # Each action has one block of parameters.

        self._constants: list[Constant] = []
        self._addresses = [0] * (len(plan.slots) + 1)  # Those that every call shares.
        self._inputs, self._fault_slots, makers = [], [], {}
        for index, slot in enumerate(plan.slots):
            match slot:
                case InputSlot(position):
                    self._inputs.append((index, position, readers[position]))
                case OutputSlot():
                    makers[index] = library.maker(slot)
                case ConstantSlot(array):
                    self._constants.append(constants.copy_of(array))
                    self._addresses[index] = self._constants[-1].address
                case FaultSlot():
                    self._fault_slots.append((index, slot))
        self._outputs = [(index, makers[index]) for index in plan.outputs]

        offsets, nbytes = lay_out(plan)
        if any(isinstance(step, MatmulStep) for step in plan.steps):
            offsets[WORKSPACE], nbytes = nbytes, nbytes + WORKSPACE_BYTES
        self._scratch = list(offsets.items())
        self._make_arena = library.raw_maker(nbytes)

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        if fault := self._late_fault():
            raise earlier(fault)
        addresses = self._addresses.copy()
        for index, position, read in self._inputs:
            addresses[index] = read(arrays[position])
        for index, slot in self._fault_slots:
            addresses[index] = self._fault_address(slot)
        current_stream, address_of, _, out_of_memory = self._library
        with self._context:
            results = []
            try:
                for index, make in self._outputs:
                    results.append(result := make())
                    addresses[index] = address_of(result)
                if self._scratch:
                    arena = self._make_arena()  # Held until every step is queued.
                    base = address_of(arena)
                    for index, offset in self._scratch:
                        addresses[index] = base + offset
            except out_of_memory as error:
                raise DeviceError(f"the GPU is out of memory: {error}") from error
            stream = current_stream()
            with self._lock:
                for action in self._actions:
                    action(addresses, stream)
        return results
