"""Where each slot of a plan is during one call.

A call brings *words*: eight bytes for each argument, then the address of each result, then that of each
fault flag. The constants and the arena give the rest.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter

from ...codegen.plan import ConstantSlot, FaultSlot, InputSlot, OutputSlot, Plan, ScratchSlot
from ...shapes.dtypes import Array


def output_slots(plan: Plan) -> list[OutputSlot]:
    return [slot for index in plan.outputs if isinstance(slot := plan.slots[index], OutputSlot)]


def fault_slots(plan: Plan) -> list[FaultSlot]:
    return [slot for slot in plan.slots if isinstance(slot, FaultSlot)]


class Addresses:
    """``of_slots(words + rest(arena))`` is the address of every slot."""

    def __init__(self, plan: Plan, arguments: int, address_of: Callable[[Array], int]) -> None:
        positions: dict[int, int] = {}
        faults, constants, scratch = [], {}, {}
        for index, slot in enumerate(plan.slots):
            if isinstance(slot, ScratchSlot):
                scratch[index] = slot.offset
            elif isinstance(slot, InputSlot):
                positions[index] = slot.position
            elif isinstance(slot, ConstantSlot):
                constants[index] = address_of(slot.array)
            elif isinstance(slot, FaultSlot):
                faults.append(index)
        others = (*plan.outputs, *faults, *constants, *scratch)
        positions.update({index: position for position, index in enumerate(others, arguments)})
        self.positions = [positions[index] for index in range(len(plan.slots))]
        """Of each slot, in the words and what follows them."""
        self._constants, self._offsets = list(constants.values()), list(scratch.values())
        # With two more, since the getter of a single item gives no tuple.
        self.of_slots: Callable[[list[int]], Sequence[int]] = itemgetter(*self.positions, slice(0), slice(0))

    def rest(self, arena: int) -> list[int]:
        return self._constants + [arena + offset for offset in self._offsets]
