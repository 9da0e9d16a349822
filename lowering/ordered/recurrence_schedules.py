"""Recurrent cells. A team of lanes owns one hidden unit, with all its gates, for a tile of samples.

Weights that fit the shared memory of a block or a cluster stay there, and one launch takes all steps. Larger
ones are spread over the whole GPU and read from its cache, with a launch for each step.
"""

from dataclasses import dataclass, replace
from enum import Enum

from ...shapes.dtypes import HALVES, widened
from ...shapes.ops.recurrence import CELLS
from ..ir import Term
from ..kernel import Kernel
from ..limits import PORTABLE_CLUSTER
from ..schedules.launch import (
    WARP,
    Launch,
    Occasion,
    ceil_div,
    clamp,
    power_of_two,
    power_of_two_within,
    repeated,
    round_up,
)
from ..schedules.symbolic import maximum, minimum
from ..schedules.vectors import Vectorization, Vectorizer
from .nests import value_of, widest_regular

MOST_THREADS = 512
_THREADS = 256
"""Every lane of a team computes the activations, so more threads take longer over those."""
_WIDEST_VECTOR = 4
_QUICK_BYTES = 32 * 1024
"""A block goes through this many bytes of weights in about the time that a cluster takes to meet."""
_TENSOR_UNITS = 8
"""The rows of one gate in a product on tensor cores. recurrence.cuh agrees."""
_FEWEST_FOR_TENSOR_CORES = 8


@dataclass(frozen=True, slots=True)
class Recurrence:
    """Its nests: the operands of the core op, the activations, and the store."""

    cell: str
    reverse: tuple[bool, ...]

    @property
    def phases(self) -> int:
        """Matrix products in a step that must wait for each other."""
        return 2 if self.cell == "gru" else 1

    def scheduler(self, kernel: Kernel) -> "RecurrenceScheduler":
        return RecurrenceScheduler(kernel, self)


class Form(Enum):
    BLOCK = "all steps, with the weights in shared memory"
    CLUSTER = "all steps, with the weights in the shared memory of a cluster"
    STEP = "one step"
    TENSOR_STEP = "one step on tensor cores"


@dataclass(frozen=True, slots=True, kw_only=True)
class RecurrenceSchedule:
    kernel: Kernel
    method: Recurrence
    form: Form
    vectorization: Vectorization
    """Of the weights."""
    tile: int
    """Samples that share each load of a weight."""

    @property
    def is_stepwise(self) -> bool:
        return self.form in (Form.STEP, Form.TENSOR_STEP)

    def describe(self) -> str:
        teams = f"{self.tile} samples to a team, {self.vectorization.describe()}"
        return f"{self.method.cell}, {self.form.value}, {teams}"

    def terms(self) -> list[Term]:
        return list(self.kernel.nests[1].terms if self.is_stepwise else self.kernel.stores)


@dataclass(frozen=True, slots=True)
class RecurrenceScheduler:
    kernel: Kernel
    method: Recurrence

    def launches(self, occasion: Occasion) -> list[Launch]:
        return _Problem(self.kernel, self.method, occasion).launches()


class _Problem:
    """One call of a layer. A group is one direction of a tile of samples."""

    def __init__(self, kernel: Kernel, method: Recurrence, occasion: Occasion) -> None:
        projected, weights, _, first, *_ = kernel.nests
        sizes = (occasion.value(axis.size) for axis in (projected.axes[0], *first.axes[1:]))
        self.steps, self.directions, self.batch, self.hidden = sizes
        self.kernel, self.method, self.limits = kernel, method, occasion.limits
        self.dtype, self.gates = value_of(weights).dtype, CELLS[method.cell].gates
        self.state_bytes = widened(self.dtype).itemsize
        self.tiles = (1, 4) if self.state_bytes == 8 else (1, 4, 16)
        self.widest = widest_regular(Vectorizer(weights.axes[2], [value_of(weights)], ()), occasion)
        self.vectors = replace(self.widest, width=min(self.widest.width, _WIDEST_VECTOR))

    def launches(self) -> list[Launch]:
        resident = None
        for tile in self.tiles:
            resident = self._resident(tile) or resident
            if resident and self._is_one_wave(resident):
                return [resident]
        if self.dtype in HALVES and self.widest.width == 8 and self.batch >= _FEWEST_FOR_TENSOR_CORES:
            # Each warp leaves its part of the block's sums in shared memory.
            shared_bytes = _TENSOR_UNITS**2 * self.gates * (WARP + 1) * self.state_bytes
            return self._stepwise(self._schedule(Form.TENSOR_STEP, WARP), _TENSOR_UNITS, shared_bytes)
        if resident:
            return [resident]
        tile = next((tile for tile in self.tiles if self.batch < 2 * tile), self.tiles[-1])
        share = self._groups(tile) * self.hidden // self.limits.multiprocessors
        units = clamp(4, power_of_two_within(share + 1), MOST_THREADS // WARP)
        return self._stepwise(self._schedule(Form.STEP, tile), units, 0)

    def _resident(self, tile: int) -> Launch | None:
        """The smallest cluster that holds the weights, or a quicker one if the GPU has room for it."""
        hidden, limits, width, groups = self.hidden, self.limits, self.vectors.width, self._groups(tile)
        best = None
        for doublings in range(limits.blocks_per_cluster.bit_length()):
            cluster = 1 << doublings
            if best and (cluster > PORTABLE_CLUSTER or groups * cluster > limits.multiprocessors):
                break
            units = round_up(ceil_div(hidden, cluster), width)
            useful = minimum(power_of_two(ceil_div(hidden, 2 * width)), WARP)
            lanes = maximum(tile, minimum(power_of_two_within(_THREADS // units), useful))
            threads = round_up(units * lanes, WARP)
            weights = threads * ceil_div(hidden, lanes * width) * width * self.gates * self.dtype.itemsize
            shared_bytes = weights + 2 * tile * hidden * self.state_bytes
            if threads <= MOST_THREADS and shared_bytes <= limits.shared_bytes_per_block:
                best = Launch(
                    schedule=self._schedule(Form.CLUSTER if doublings else Form.BLOCK, tile),
                    grid=(groups * cluster, 1),
                    block=(threads, 1),
                    cluster=cluster,
                    shared_bytes=shared_bytes,
                    scalars=(units, lanes),
                )
                if weights * tile <= _QUICK_BYTES * (1 if doublings else 2):
                    break
        return best

    def _is_one_wave(self, launch: Launch) -> bool:
        """Whether all its blocks run at once, without slowing each other much."""
        side_by_side = clamp(1, MOST_THREADS // launch.block[0], 2 * _QUICK_BYTES // launch.shared_bytes)
        return launch.grid[0] <= side_by_side * self.limits.multiprocessors

    def _stepwise(self, schedule: RecurrenceSchedule, units: int, shared_bytes: int) -> list[Launch]:
        groups = self._groups(schedule.tile)
        step = Launch(
            schedule=schedule,
            grid=(groups * ceil_div(self.hidden, units), 1),
            block=(units * WARP, 1),
            shared_bytes=shared_bytes,
            scratch_bytes=4 * groups * schedule.tile * self.hidden * self.state_bytes,
        )
        return repeated(step, 1 + self.steps * self.method.phases)

    def _groups(self, tile: int) -> int:
        return self.directions * ceil_div(self.batch, tile)

    def _schedule(self, form: Form, tile: int) -> RecurrenceSchedule:
        how = self.widest if form is Form.TENSOR_STEP else self.vectors
        return RecurrenceSchedule(
            kernel=self.kernel, method=self.method, form=form, vectorization=how, tile=tile
        )
