"""Queues a plan's steps on a stream. This is all that a warm call on GPU arrays does, so it does little."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ...codegen.plan import ConstantSlot, Plan
from ..constants import Constants
from ..device import Runner
from .addresses import Addresses, fault_slots, output_slots
from .context import Context
from .faults import Faults, earlier
from .graphs import Action, GraphCache
from .libraries import Library
from .memory import GpuPool
from .replay import Replayer
from .staging import HostToDevice

Reader: TypeAlias = Callable[[Any], int]
"""Turns an argument into the eight bytes that kernels get for it."""


class Steps:
    """The steps of a plan, ready for any addresses. With `graphs`, calls that recur are replayed."""

    def __init__(
        self,
        plan: Plan,
        actions: Sequence[Action],
        readers: Sequence[Reader],
        *,
        library: Library,
        constants: Constants,
        graphs: GraphCache | None,
    ) -> None:
        self.readers, self.library, self.arena_bytes = readers, library, plan.arena_bytes
        arrays = [slot.array for slot in plan.slots if isinstance(slot, ConstantSlot)]
        self._constants = {id(array): constants.copy_of(array) for array in arrays}
        self._addresses = Addresses(plan, len(readers), lambda array: self._constants[id(array)].address)
        self._actions = actions
        self._make_arena = library.raw_maker(plan.arena_bytes)
        self._replay = None if graphs is None else Replayer(plan, actions, self._addresses, graphs)

    def queue(self, words: list[int], stream: int, arena: int = 0) -> None:
        """`words` are those of `addresses`. The stream is the library's, and its context current.

        Without the address of an `arena`, the library allocates one.
        """
        if self._replay and self._replay(words, stream):
            return
        if self.arena_bytes and not arena:
            memory = self._make_arena()  # Held until every step is queued.
            arena = self.library.address(memory)
        addresses = self._addresses.of_slots(words + self._addresses.rest(arena))
        for action in self._actions:
            action(addresses, stream)


class PlanRunner:
    """Leaves its results on the GPU, and does not wait. So a call first reports its thread's `faults`."""

    def __init__(self, plan: Plan, steps: Steps, context: Context, faults: Faults) -> None:
        self._steps, self._context, self._faults = steps, context, faults
        self._makers = [steps.library.maker(slot) for slot in output_slots(plan)]
        self._fault_slots = fault_slots(plan)

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        if fault := self._faults.take():
            raise earlier(fault)
        steps = self._steps
        current_stream, address_of, _ = steps.library
        with self._context:
            results = [make() for make in self._makers]
            words = [*map(operator.call, steps.readers, arrays), *map(address_of, results)]
            if self._fault_slots:
                words += map(self._faults.address, self._fault_slots)
            steps.queue(words, current_stream())
        return results


class Uploading:
    """Runs `inner` with addresses in place of the arguments that are on the host."""

    def __init__(self, inner: Runner, upload: HostToDevice, pool: GpuPool, library: Library) -> None:
        self._inner, self._upload, self._pool, self._library = inner, upload, pool, library
        self._make_block = library.raw_maker(upload.nbytes)

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        arguments = list(arrays)
        held: list[Any] = []
        with self._pool.context:
            block, stream = self._make_block(), self._library.stream()
            try:
                self._upload.queue(arguments, self._library.address(block), stream, held)
            finally:
                if held:
                    self._pool.device.synchronize_stream(stream)
        return self._inner(arguments)
