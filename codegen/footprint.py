"""The device memory that the plan of one call needs, read from the plan itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from ..lowering.host import HostProgram
from ..shapes.dtypes import Array
from ..shapes.graph import Source
from .plan import ConstantSlot, OutputSlot, Plan, ScratchSlot
from .recorder import Recorder


class Usage(NamedTuple):
    """The tensors that are live during one launch."""

    sources: tuple[Source, ...]
    temporary_bytes: int
    output_bytes: int
    """Of those that have been written to."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    program: HostProgram
    constants: tuple[Array, ...]
    output_bytes: int
    arena_bytes: int
    workspace_bytes: int
    timeline: tuple[Usage, ...]

    @property
    def nbytes(self) -> int:
        """All that the call allocates."""
        return self.output_bytes + self.arena_bytes + self.workspace_bytes


def footprint(program: HostProgram, recorder: Recorder) -> Footprint:
    plan = recorder.finish()
    temporaries = _live_bytes(plan, recorder.tensors, until_the_end=False)
    outputs = _live_bytes(plan, list(plan.outputs), until_the_end=True)
    sources = (record.cause.origin.sources for record in recorder.records)
    return Footprint(
        program=program,
        constants=tuple(slot.array for slot in plan.slots if isinstance(slot, ConstantSlot)),
        output_bytes=sum(_nbytes(plan, slot) for slot in plan.outputs),
        arena_bytes=recorder.tensor_bytes,
        workspace_bytes=recorder.workspace_bytes,
        timeline=tuple(map(Usage, sources, temporaries, outputs)),
    )


def _live_bytes(plan: Plan, slots: list[int], until_the_end: bool) -> Iterator[int]:
    """Of `slots`, at each step."""
    times: dict[int, list[int]] = {slot: [] for slot in slots}
    for time, step in enumerate(plan.steps):
        for slot in times.keys() & step.slots:
            times[slot].append(time)
    changes = [0] * (len(plan.steps) + 1)
    for slot, uses in times.items():
        if uses:
            changes[uses[0]] += _nbytes(plan, slot)
            changes[-1 if until_the_end else uses[-1] + 1] -= _nbytes(plan, slot)
    return accumulate(changes[:-1])


def _nbytes(plan: Plan, index: int) -> int:
    slot = plan.slots[index]
    assert isinstance(slot, OutputSlot | ScratchSlot)
    return slot.nbytes
