"""Turn a specialised graph into loops: compose formulas op by op, and store the few that must exist.

A loop made here has one store. Storing a value costs nothing if fusion then keeps all its readers
in the same kernel, so the choice matters only where fusion fails.
"""

from collections import Counter

from ..shapes import dims
from ..shapes.errors import UnsupportedError
from ..shapes.graph import Graph, Node, Value
from ..shapes.registry import op_named
from . import scalar_rules
from .formula import MOST_BUFFERS, Formula, Workspace
from .indexing import axes_of, coordinates, dense_strides, strided
from .ir import Apply, Constant, Load, walk
from .loops import Output
from .op_formulas import FORMULAS

_DEEPEST_FORMULA = 48
_MOST_FORKS = 64
_MOST_TERMS_REPEATED = 1000
_OPS_WORTH_STORING = 24
_LOADS_WORTH_STORING = 3


def to_loops(graph: Graph, inputs: list[Formula], space: Workspace) -> None:
    """Fill `space` with the work and the outputs of `graph`."""
    users = Counter(value for node in graph.nodes for value in node.inputs) + Counter(graph.outputs)
    orders = dict(zip(graph.outputs, graph.output_orders, strict=True))
    stored_anyway = _stored_anyway(graph)
    lone_products = {node.output for node in graph.nodes if node.op == "mul" and users[node.output] == 1}
    formulas = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        value = node.output
        formula = _translate(space, node, [formulas[operand] for operand in node.inputs], lone_products)
        is_computed = not isinstance(formula.body, Load | Constant)
        is_reused = users[value] > 1 and is_computed and (value in stored_anyway or _is_costly(formula))
        if (is_computed and value in orders) or is_reused or _is_unwieldy(formula):
            formula = space.store(formula, orders.get(value))
        formulas[value] = formula
    for value, order in zip(graph.outputs, graph.output_orders, strict=True):
        space.memory.outputs.append(_output(space, formulas[value], order))


def _translate(space: Workspace, node: Node, operands: list[Formula], lone_products: set[Value]) -> Formula:
    value = node.output
    if dims.ZERO in value.shape:
        return Formula(value.shape, Constant.of(0, value.dtype))
    if node.op != "concat" and sum(len(operand.buffers) for operand in operands) > MOST_BUFFERS:
        operands = [space.store(operand) if len(operand.buffers) > 1 else operand for operand in operands]
    if node.op in FORMULAS:
        return FORMULAS[node.op](space, node, operands)
    if not op_named(node.op).elementwise:
        raise UnsupportedError(f"{node.source}: no kernel can compute the op {node.op!r}")
    here = coordinates(axes_of(value.shape))
    bodies = [space.read(operand, here) for operand in operands]
    if node.op in ("add", "sub"):
        left, right = (operand in lone_products for operand in node.inputs)
        body = scalar_rules.multiply_add(node.op, bodies[0], bodies[1], (left, right))
    else:
        body = scalar_rules.apply(node.op, value.dtype, *bodies)
    return Formula.of_node(node, body, operands)


def _is_unwieldy(formula: Formula) -> bool:
    return formula.body.depth > _DEEPEST_FORMULA or formula.body.forks > _MOST_FORKS


def _is_costly(formula: Formula) -> bool:
    """Whether computing it again for each reader is worse than writing it and reading it back."""
    terms = list(walk([formula.body]))
    full_loads = sum(isinstance(term, Load) and term.axes == formula.body.axes for term in terms)
    ops = sum(isinstance(term, Apply) for term in terms)
    is_stretched = len(formula.body.axes) < sum(size != dims.ONE for size in formula.shape)
    is_heavy = full_loads >= _LOADS_WORTH_STORING or ops >= _OPS_WORTH_STORING
    return (is_heavy and not is_stretched) or len(terms) > _MOST_TERMS_REPEATED


def _stored_anyway(graph: Graph) -> set[Value]:
    """The values that a library or the caller will need in memory, perhaps under another shape."""
    found = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.op == "matmul" or (node.op == "reshape" and node.output in found):
            found.update(node.inputs)
    return found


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
