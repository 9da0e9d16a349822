"""What row and column reductions share."""

from dataclasses import dataclass, replace
from enum import Enum

from ..ir import Term
from ..kernel import Nest
from ..phases import Phases
from .launch import Launch
from .vectors import Vectorization

MOST_PARTS = 1024
HELD_REGISTERS = 32
"""For data, of the 64 that a thread has in a block of 1024."""


class Sharing(Enum):
    """Who shares the work of one reduction."""

    BLOCK = "within a block"
    CLUSTER = "across a cluster"
    SPLIT = "split across blocks"


@dataclass(frozen=True, slots=True, kw_only=True)
class ReductionSchedule:
    nest: Nest
    vectorization: Vectorization
    unroll: int
    """Vectors that a thread loads at a time."""
    resident: bool
    """Whether those are all that it needs. They then stay in registers from pass to pass."""
    sharing: Sharing
    most_threads: int
    """The bound on a block, which sets the registers that a thread may have."""
    stage: int | None = None
    """Blocks that share no cluster meet only between launches, so a split has one launch for each pass."""

    def describe(self) -> str:
        held = "held in registers" if self.resident else "streamed"
        stage = "" if self.stage is None else f" (pass {self.stage + 1})"
        vectors = f"{self.unroll} x {self.vectorization.describe()}"
        return f"{held}, {self.sharing.value}{stage}, {vectors} for each thread"

    def terms(self) -> list[Term]:
        phases = Phases(self.nest)
        if self.stage is None or self.stage == len(phases.levels):
            return list(self.nest.stores)
        return list(phases.operands(self.stage))


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """How threads are laid over a reduction. Only `unroll` and the modes are compiled in."""

    block: tuple[int, int]
    unroll: int
    resident: bool
    sharing: Sharing = Sharing.BLOCK
    parts: int = 1
    """Blocks for one reduction."""
    most_threads: int = 1024
    stash: bool = False
    """Whether a streamed row stays in shared memory."""


def staged(launch: Launch, phases: Phases, states: int, finish: Launch) -> list[Launch]:
    """The launches of a split with `states` results. `finish` serves a last stage that makes no pass."""
    parts, levels = launch.grid[1], len(phases.levels)
    stages = [launch] * levels + [launch if phases.full_stores else finish]
    scratch_bytes = levels * parts * states * phases.state_bytes
    found = []
    for stage, plain in enumerate(stages):
        assert isinstance(plain.schedule, ReductionSchedule)
        schedule = replace(plain.schedule, stage=stage)
        found.append(
            replace(plain, schedule=schedule, scalars=(*plain.scalars, parts), scratch_bytes=scratch_bytes)
        )
    return found
