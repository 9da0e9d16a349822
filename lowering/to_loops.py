"""Turn a specialised graph into loops: compose formulas op by op, and store the few that must exist.

A loop made here has one store.
"""

from ..shapes import dims
from ..shapes.errors import UnsupportedError
from ..shapes.graph import Graph, Node, Value
from ..shapes.registry import op_named
from . import scalar_rules
from .formula import MOST_BUFFERS, Formula, Workspace
from .indexing import axes_of, coordinates, dense_strides, strided
from .ir import Constant, Load
from .loops import Output
from .op_formulas import FORMULAS
from .storing import Storing
from .taps import is_over_taps, reduce_taps


def to_loops(graph: Graph, inputs: list[Formula], space: Workspace) -> None:
    """Fill `space` with the work and the outputs of `graph`."""
    storing = Storing(graph, space)
    products = (node.output for node in graph.nodes if node.op == "mul")
    lone_products = {value for value in products if storing.users[value] == 1}
    formulas = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        operands = storing.operands(node, [formulas[operand] for operand in node.inputs])
        formulas[node.output] = storing.result(node.output, _translate(space, node, operands, lone_products))
    for value, order in zip(graph.outputs, graph.output_orders, strict=True):
        space.memory.outputs.append(_output(space, formulas[value], order))


def _translate(space: Workspace, node: Node, operands: list[Formula], lone_products: set[Value]) -> Formula:
    value = node.output
    if dims.ZERO in value.shape:
        return Formula(value.shape, Constant.of(0, value.dtype))
    if node.op != "concat" and sum(len(operand.buffers) for operand in operands) > MOST_BUFFERS:
        operands = [space.store(operand) if len(operand.buffers) > 1 else operand for operand in operands]
    if is_over_taps(node, operands):
        return reduce_taps(space, node, operands[0])
    if node.op in FORMULAS:
        return FORMULAS[node.op](space, node, operands)
    if not op_named(node.op).elementwise:
        why = (
            "it has a shape rule but cannot run"
            if node.op == "opaque"
            else f"no kernel can compute {node.op!r}"
        )
        raise UnsupportedError(f"{node.source}: {why}")
    here = coordinates(axes_of(value.shape))
    bodies = [space.read(operand, here) for operand in operands]
    if node.op in ("add", "sub"):
        left, right = (operand in lone_products for operand in node.inputs)
        body = scalar_rules.multiply_add(node.op, bodies[0], bodies[1], (left, right))
    else:
        body = scalar_rules.apply(node.op, value.dtype, *bodies)
    return Formula.of_node(node, body, operands)


def _output(space: Workspace, formula: Formula, order: tuple[int, ...] | None) -> Output:
    memory, shape = space.memory, formula.shape
    strides = dense_strides(shape, order)
    if dims.ZERO in shape:
        return Output(memory.allocate(formula.body.dtype, dims.ZERO), shape, strides)
    body = formula.body
    is_ours = (
        isinstance(body, Load)
        and body.offset is strided(formula.axes, strides)
        and memory.sizes[body.buffer] == dims.mul(*shape)
        and body.buffer not in (*memory.inputs, *memory.constants, *(out.buffer for out in memory.outputs))
    )
    if not is_ours:
        body = space.store(formula, order).body
    assert isinstance(body, Load)
    return Output(body.buffer, shape, strides)
