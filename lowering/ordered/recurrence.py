"""Recurrent cells. A team of lanes owns one hidden unit, with all its gates, for a tile of samples.

Weights that fit the shared memory of a block or a cluster stay there, and one launch takes all steps. Larger
ones are spread over the whole GPU and read from its cache, with a launch for each step.
"""

from dataclasses import dataclass, replace

from ...shapes import dims
from ...shapes.dtypes import BOOL, DType, widened
from ...shapes.graph import Node
from ...shapes.ops.recurrence import CELLS, Activation, activate
from ..formula import Formula, Workspace
from ..ir import Axis, Constant, Expr, Given, Index, Term
from ..kernel import Kernel, Nest
from ..limits import PORTABLE_CLUSTER
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..scalar_rules import apply
from ..schedules.launch import (
    WARP,
    Launch,
    Occasion,
    ceil_div,
    clamp,
    power_of_two,
    power_of_two_within,
    round_up,
)
from ..schedules.symbolic import maximum, minimum
from ..schedules.vectors import Vectorization, Vectorizer
from .nests import new_result, storing, value_of, widest_regular

MOST_THREADS = 512
_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_WIDEST_VECTOR = 4
_QUICK_BYTES = 32 * 1024
"""A block goes through this many bytes of weights in about the time that a cluster takes to meet."""


@formula_of("recurrence")
def _recurrence(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    dtype, reverse = node.output.dtype, node.attributes["reverse"]
    if operands[0].shape[0] == dims.ZERO:
        return Formula.of_node(node, Constant.of(0, dtype))
    result = new_result(space, dtype, node.output.shape)
    functions = zip(*node.attributes["activations"], strict=True)
    nests = (
        *(computing(operand.axes, operand.body) for operand in operands),
        *(_by_direction(space, each, widened(dtype)) for each in functions),
        storing(result),
    )
    nodes = frozenset({node}).union(*(operand.nodes for operand in operands))
    space.work.append(Routine(method=Recurrence(node.attributes["cell"], reverse), nests=nests, nodes=nodes))
    return result


def _by_direction(space: Workspace, activations: tuple[Activation, ...], dtype: DType) -> Nest:
    """A function of the direction and of a given value."""

    def applied(op: str, *operands: Expr) -> Expr:
        return apply(op, BOOL if op in _COMPARISONS else dtype, *operands)

    def constant(number: float) -> Expr:
        return Constant.of(number, dtype)

    x: Expr = Given(dtype, 0, frozenset())
    direction = Axis(0, dims.as_dim(len(activations)))
    *earlier, value = (activate(each, x, constant, applied) for each in activations)
    for number, other in reversed(list(enumerate(earlier, start=1))):
        value = space.indexing.branch(Index.at(direction).plus(dims.as_dim(-number)), other, value)
    return computing([direction], value)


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


@dataclass(frozen=True, slots=True, kw_only=True)
class RecurrenceSchedule:
    kernel: Kernel
    method: Recurrence
    vectorization: Vectorization
    """Of the weights."""
    tile: int
    """Samples that share each load of a weight."""
    resident: bool
    clustered: bool = False

    def describe(self) -> str:
        place = "the shared memory of a cluster" if self.clustered else "shared memory"
        form = f"all steps, with the weights in {place}" if self.resident else "one step"
        return f"{self.method.cell}, {form}, {self.tile} samples to a team, {self.vectorization.describe()}"

    def terms(self) -> list[Term]:
        return list(self.kernel.stores if self.resident else self.kernel.nests[1].terms)


class RecurrenceScheduler:
    def __init__(self, kernel: Kernel, method: Recurrence) -> None:
        self._kernel, self._method, weights = kernel, method, kernel.nests[1]
        vectorizer = Vectorizer(weights.axes[2], [value_of(weights)], ())
        self._vectorizer = vectorizer.resized(min(vectorizer.width, _WIDEST_VECTOR))
        dtype = value_of(weights).dtype
        self._weight_bytes, self._state_bytes = (
            CELLS[method.cell].gates * dtype.itemsize,
            widened(dtype).itemsize,
        )
        self._tiles = (1, 4) if self._state_bytes == 8 else (1, 4, 16)

    def launches(self, occasion: Occasion) -> list[Launch]:
        steps = occasion.value(self._kernel.nests[0].axes[0].size)
        directions, batch, hidden = (occasion.value(axis.size) for axis in self._kernel.nests[3].axes[1:])
        how = widest_regular(self._vectorizer, occasion)
        stepwise = RecurrenceSchedule(
            kernel=self._kernel, method=self._method, vectorization=how, tile=1, resident=False
        )
        best = None
        for tile in self._tiles:
            groups = directions * ceil_div(batch, tile)
            if launch := self._resident(occasion, replace(stepwise, tile=tile), groups, hidden):
                best = launch
                side_by_side = clamp(
                    1, MOST_THREADS // launch.block[0], 2 * _QUICK_BYTES // launch.shared_bytes
                )
                if launch.grid[0] <= side_by_side * occasion.limits.multiprocessors:
                    break
        if best:
            return [best]
        tile = next((tile for tile in self._tiles if batch <= 2 * tile - 1), self._tiles[-1])
        groups = directions * ceil_div(batch, tile)
        units = clamp(
            4,
            power_of_two_within(groups * hidden // occasion.limits.multiprocessors + 1),
            MOST_THREADS // WARP,
        )
        step = Launch(
            schedule=replace(stepwise, tile=tile),
            grid=(groups * ceil_div(hidden, units), 1),
            block=(units * WARP, 1),
            scratch_bytes=4 * groups * tile * hidden * self._state_bytes,
        )
        return [replace(step, scalars=(tick,)) for tick in range(1 + steps * self._method.phases)]

    def _resident(
        self, occasion: Occasion, schedule: RecurrenceSchedule, groups: int, hidden: int
    ) -> Launch | None:
        """The smallest cluster that holds the weights, or a quicker one if the GPU has room for it."""
        limits, width, tile = occasion.limits, schedule.vectorization.width, schedule.tile
        best = None
        for doublings in range(limits.blocks_per_cluster.bit_length()):
            cluster = 1 << doublings
            if best and (cluster > PORTABLE_CLUSTER or groups * cluster > limits.multiprocessors):
                break
            units = round_up(ceil_div(hidden, cluster), width)
            most = minimum(power_of_two_within(MOST_THREADS // units), WARP)
            lanes = maximum(tile, minimum(most, power_of_two(ceil_div(hidden, 2 * width))))
            threads = round_up(units * lanes, WARP)
            weights = threads * round_up(hidden, lanes * width) // lanes * self._weight_bytes
            shared_bytes = weights + 2 * tile * hidden * self._state_bytes
            if threads <= MOST_THREADS and shared_bytes <= limits.shared_bytes_per_block:
                best = Launch(
                    schedule=replace(schedule, resident=True, clustered=cluster > 1),
                    grid=(groups * cluster, 1),
                    block=(threads, 1),
                    cluster=cluster,
                    shared_bytes=shared_bytes,
                    scalars=(units, lanes),
                )
                if weights * tile <= _QUICK_BYTES * (2 if cluster == 1 else 1):
                    break
        return best
