"""What row and column reductions share."""

from dataclasses import dataclass, replace
from enum import Enum

from ..ir import Term
from ..kernel import Nest
from ..phases import Phases
from .launch import Launch, clamp, power_of_two, round_up
from .symbolic import maximum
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
        phases = Phases(self.nest, not self.resident)
        if self.stage is None:
            return list(self.nest.stores)
        if self.stage == len(phases.levels):
            return [*phases.last_stores, *phases.row_stores]
        return [*phases.early_stores(self.stage), *phases.operands(self.stage)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """How threads are laid over a reduction. `block` and `parts` are not compiled in."""

    block: tuple[int, int]
    width: int
    unroll: int
    resident: bool
    sharing: Sharing = Sharing.BLOCK
    parts: int = 1
    """Blocks for one reduction."""
    most_threads: int = 1024
    stash: bool = False
    """Whether a streamed row stays in shared memory."""
    crosswise: bool = False
    """Whether a block loads its rows of transposed operands across, through shared memory."""
    lead: int | None = None
    """How many elements ahead a block prefetches its dense operands, if it does."""


def held_vectors(width: int, widest: int, registers_per_lane: int) -> int:
    """How many vectors a thread has in hand: 64 bytes of each source, if the registers allow it."""
    return clamp(1, HELD_REGISTERS // (width * registers_per_lane), min(4 * widest // width, 16))


def few_unrolls(at_least: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, 32. Each is a variant to compile."""
    return round_up(at_least, maximum(power_of_two(at_least) // 4, 1))


def staged(launch: Launch, phases: Phases, states: int, finish: Launch) -> list[Launch]:
    """The launches of a split with `states` results. `finish` serves a last stage that makes no pass."""
    parts, levels = launch.grid[1], len(phases.levels)
    stages = [launch] * levels + [launch if phases.last_stores else finish]
    scratch_bytes = maximum(
        levels * parts * states * phases.state_bytes, 1
    )  # Every stage takes the parameter.
    found = []
    for stage, plain in enumerate(stages):
        assert isinstance(plain.schedule, ReductionSchedule)
        schedule = replace(plain.schedule, stage=stage)
        found.append(
            replace(plain, schedule=schedule, scalars=(*plain.scalars, parts), scratch_bytes=scratch_bytes)
        )
    return found
