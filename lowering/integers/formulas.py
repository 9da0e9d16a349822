"""A product of bytes runs in the kernel of convolutions, with a group for each matrix of the batch."""

from ...shapes import dims
from ...shapes.dtypes import INT32
from ...shapes.graph import Node
from ...shapes.signature import ALIGNMENT
from ..formula import Formula, Workspace
from ..images.operands import in_vectors, stored_by_routine
from ..images.tiles import Tiled
from ..indexing import dense_strides
from ..ir import Constant
from ..op_formulas import formula_of
from ..routines import computing

_METHOD = Tiled("8-bit product", "rows", "columns")


@formula_of("byte_matmul")
def _byte_matmul(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    count, rows, columns = shape = node.output.shape
    if dims.ZERO in operands[0].shape:
        return Formula.of_node(node, Constant.of(0, INT32))
    a, b = (in_vectors(space, x, -1, ALIGNMENT) for x in operands)
    nests = [computing(x.axes, x.body) for x in (a, b)]
    out = stored_by_routine(space, node, _METHOD, nests, a.nodes | b.nodes, (rows, dims.mul(count, columns)))
    return Formula.of_buffer(out, shape, dense_strides(shape, (1, 0, 2)))
