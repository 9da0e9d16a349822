"""Linear recurrences. Their steps do not commute, as those of other scans do. A warp takes each line."""

from dataclasses import dataclass

from ...shapes import dims
from ...shapes.graph import Node
from ..formula import Formula, Workspace
from ..ir import Term
from ..kernel import Kernel
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..schedules.launch import WARP, Launch, Occasion, ceil_div
from .nests import new_result, storing

WARPS = 8


@formula_of("linear_scan")
def _linear_scan(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    shape, axis = node.output.shape, node.attributes["axis"]
    if shape[axis] == dims.ONE:
        return Formula.of_node(node, operands[1].body, operands)
    lines = dims.mul(*shape[:axis]), shape[axis], dims.mul(*shape[axis + 1 :])
    factors, terms = (space.reshape(x, lines) for x in operands)
    result = new_result(space, node.output.dtype, lines)
    nests = computing(factors.axes, factors.body), computing(terms.axes, terms.body), storing(result)
    space.work.append(Routine(method=LinearScan(), nests=nests, nodes=factors.nodes | terms.nodes | {node}))
    return space.reshape(result, shape)


@dataclass(frozen=True, slots=True)
class LinearScan:
    """Its nests read the factors and the terms, and write the result, as ``[matrices, length, columns]``."""

    def scheduler(self, kernel: Kernel) -> "LinearScanSchedule":
        return LinearScanSchedule(kernel)


@dataclass(frozen=True, slots=True)
class LinearScanSchedule:
    """The only one, so it is its own scheduler."""

    kernel: Kernel

    def describe(self) -> str:
        return "linear recurrence, a warp for each line"

    def terms(self) -> list[Term]:
        return list(self.kernel.stores)

    def launches(self, occasion: Occasion) -> list[Launch]:
        matrices, _, columns = (occasion.value(axis.size) for axis in self.kernel.nests[0].axes)
        return [Launch(schedule=self, grid=(ceil_div(matrices * columns, WARPS), 1), block=(WARP, WARPS))]
