"""A recurrent layer as a routine. Its activations become formulas of a given value."""

from ...shapes import dims
from ...shapes.dtypes import BOOL, FLOAT32, DType, widened
from ...shapes.graph import Node
from ...shapes.ops.recurrence import Activation, activate
from ..formula import Formula, Workspace
from ..ir import Axis, Constant, Expr, Given, Index
from ..kernel import Nest
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..scalar_rules import apply
from .nests import new_result, storing
from .recurrence_schedules import Recurrence

_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})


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
        if op == "div" and dtype == FLOAT32:
            op = "fast_divide"  # It is within 2 ulp, and every step waits for it.
        return apply(op, BOOL if op in _COMPARISONS else dtype, *operands)

    def constant(number: float) -> Expr:
        return Constant.of(number, dtype)

    x: Expr = Given(dtype, 0, frozenset())
    direction = Axis(0, dims.as_dim(len(activations)))
    *earlier, value = (activate(each, x, constant, applied) for each in activations)
    for number, other in reversed(list(enumerate(earlier, start=1))):
        value = space.indexing.branch(Index.at(direction).plus(dims.as_dim(-number)), other, value)
    return computing([direction], value)
