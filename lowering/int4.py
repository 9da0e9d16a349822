"""Products with 4-bit weights. A few rows multiply them as they are read; many unpack them for cuBLAS."""

from dataclasses import dataclass

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.graph import Node
from .formula import Formula, Workspace
from .ir import Load
from .kernel import Kernel, Nest
from .matmul import lower_matmul
from .op_formulas import formula_of
from .ordered.nests import new_result, storing, transposed
from .routines import Routine, computing
from .schedules.int4 import ProductScheduler, UnpackingScheduler

_MOST_ROWS = 128
"""Each 16 rows take a pass over the packed weights. Unpacking them costs about as much as so many rows."""


@dataclass(frozen=True, slots=True)
class Product:
    """Its nests load the rows, then the operands of `Unpacking`, and store the result as ``[rows, n]``."""

    group: int

    def scheduler(self, kernel: Kernel) -> ProductScheduler:
        return ProductScheduler(kernel, self.group)


@dataclass(frozen=True, slots=True)
class Unpacking:
    """Its nests load the scales, the levels and any zeros, and store the weights as ``[n, k]``."""

    group: int

    def scheduler(self, kernel: Kernel) -> UnpackingScheduler:
        return UnpackingScheduler(kernel, self.group)


@formula_of("int4_matmul")
def _int4_matmul(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    x, *matrix = operands
    shape, rows = node.output.shape, dims.mul(*node.output.shape[:-1])
    if space.case.decide(dims.gt(rows, _MOST_ROWS)):
        return lower_matmul(space, node, [x, transposed(space, _int4_weights(space, node, matrix), (1, 0))])
    operands = [space.reshape(x, (rows, x.shape[-1])), *matrix]
    return space.reshape(
        _run(space, node, Product(node.attributes["group"]), operands, (rows, shape[-1])), shape
    )


@formula_of("int4_weights")
def _int4_weights(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    shape = dims.as_dim(node.attributes["n"]), dims.as_dim(node.attributes["k"])
    return _run(space, node, Unpacking(node.attributes["group"]), operands, shape)


def _run(
    space: Workspace, node: Node, method: Product | Unpacking, operands: list[Formula], shape: tuple[Dim, Dim]
) -> Formula:
    loads = [_in_memory(space, operand) for operand in operands]
    result = new_result(space, node.output.dtype, shape)
    routine = Routine(
        method=method,
        nests=(*loads, storing(result)),
        nodes=frozenset({node}),
        takes_readers=isinstance(method, Product),
    )
    space.work.append(routine)
    return result


def _in_memory(space: Workspace, formula: Formula) -> Nest:
    """A load that is contiguous along the last axis. Every block would repeat any arithmetic."""
    load, last = formula.body, formula.axes[-1]
    if not (isinstance(load, Load) and load.offset.is_affine and load.offset.coefficient(last) == dims.ONE):
        load = space.store(formula).body
    return computing(formula.axes, load)
