"""Narrow a graph to one case, in which shapes are plain and every broadcast is written out.

Inference keeps ``Broadcast(M, N)`` and ``min(n, 5)``, which is exact, but then no two loop spaces
are provably the same. Here each such choice is made as the example call has it, behind a guard.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sympy import Add, Mul, Symbol

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.graph import Graph, Node, Value
from ..shapes.registry import map_dims, op_named
from ..shapes.tensor import Shape, TensorType
from .case import Case

Stretch = Callable[[Node], dict[int, Shape]]

_STRETCHES: dict[str, Stretch] = {}


def stretches(*ops: str) -> Callable[[Stretch], Stretch]:
    """Register ``rule(node) -> {position of an operand: shape}`` for `ops`, which broadcast those operands.

    After specialisation each of them has exactly that shape.
    """

    def register(rule: Stretch) -> Stretch:
        _STRETCHES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def specialize(graph: Graph, case: Case) -> Graph:
    """In the result a dim is 0 or provably positive, and a dim that is stretched is the integer 1."""
    every_dim = list(dict.fromkeys(_dims_in(graph)))
    sizes = list(dict.fromkeys(dim for value in _values_in(graph) for dim in value.shape))
    # The choices come first: they settle most constraints, which each of them would otherwise revisit.
    for dim in every_dim:
        case.normalize(graph.facts.simplify(dim))
    for known in (*graph.constraints, *graph.assumptions, *graph.guards):
        case.facts.assume(known.condition)
    fixed: dict[Dim, Dim] = {}
    for dim in sizes:
        if not case.decide(dims.ge(case.normalize(dim), 1)):
            fixed[dim] = dims.ZERO
    for node in graph.nodes:
        for position, target in _broadcasts(node).items():
            for have, want in zip(reversed(node.inputs[position].shape), reversed(target), strict=False):
                if have != want and not case.decide(dims.eq(case.normalize(have), case.normalize(want))):
                    fixed[have] = dims.ONE
    for dim in every_dim:
        case.normalize(dim)  # Ask the remaining questions now, so that no answer comes too late.
    _factor_reshapes(graph, case)
    _name_long_concats(graph, case)
    fixed = {case.normalize(dim): value for dim, value in fixed.items()}
    plain = {dim: fixed.get(normal := case.normalize(dim), normal) for dim in every_dim}
    for dim in sizes:
        if plain[dim] != dims.ZERO:
            case.facts.assume(dims.ge(plain[dim], 1))
    return _retype(graph, plain)


def _values_in(graph: Graph) -> Iterator[Value]:
    yield from graph.inputs
    for node in graph.nodes:
        yield from node.outputs


def _dims_in(graph: Graph) -> list[Dim]:
    found = [dim for value in _values_in(graph) for dim in value.shape]

    def note(dim: Dim) -> Dim:
        found.append(dim)
        return dim

    for node in graph.nodes:
        map_dims(node.attributes, note)
    return found


def _broadcasts(node: Node) -> dict[int, Shape]:
    """The position of each operand that `node` may stretch, with the shape that it is stretched to."""
    if node.op in _STRETCHES:
        return _STRETCHES[node.op](node)
    if node.op == "broadcast_to" or op_named(node.op).elementwise:
        return dict.fromkeys(range(len(node.inputs)), node.output.shape)
    return {}


@stretches("matmul")
def _batch_axes(node: Node) -> dict[int, Shape]:
    return {k: node.output.shape[:-2] + operand.shape[-2:] for k, operand in enumerate(node.inputs)}


@stretches("gather")
def _gather_indices(node: Node) -> dict[int, Shape]:
    table, *indices = node.inputs
    shape = node.output.shape[: node.output.rank - (table.rank - len(indices))]
    return dict.fromkeys(range(1, len(node.inputs)), shape)


def _factor_reshapes(graph: Graph, case: Case) -> None:
    """Where a reshape splits `c` into 32 groups, or merges those, rename `c` to ``32 * part``."""

    def quotients(value: Value) -> set[Dim]:
        return set().union(*(case.normalize(dim).atoms(dims.FloorDiv) for dim in value.shape))

    for node in graph.nodes:
        # One that is on both sides, such as the height after pooling, needs to divide nothing.
        changed = quotients(node.inputs[0]) ^ quotients(node.output) if node.op == "reshape" else ()
        for quotient in sorted(changed, key=dims.to_text):
            numerator, divisor = quotient.args
            for factor in Mul.make_args(numerator):
                if (
                    isinstance(factor, Symbol)
                    and case.normalize(factor) == factor
                    and factor not in dims.symbols_of(divisor)
                    and case.decide(dims.ge(divisor, 1))
                    and case.decide(dims.eq(dims.mod(factor, divisor), 0))
                ):
                    case.factor(factor, divisor)
                    break


def _name_long_concats(graph: Graph, case: Case) -> None:
    """A concat's length is in the index of each part, so spelling it out would take quadratic time."""
    for node in graph.nodes:
        if node.op == "concat":
            shape = [case.normalize(dim) for dim in node.output.shape]
            total = shape.pop(node.attributes["axis"])
            others = set().union(*map(dims.symbols_of, shape))
            if terms := [term for term in Add.make_args(total) if term.is_Symbol and term not in others]:
                case.absorb(total, terms[-1])


def _retype(graph: Graph, plain: dict[Dim, Dim]) -> Graph:
    def retyped(value: Value) -> Value:
        return Value(TensorType(value.dtype, tuple(plain[dim] for dim in value.shape)), value.name)

    new = {value: retyped(value) for value in _values_in(graph)}
    nodes = []
    for old in graph.nodes:
        node = replace(
            old,
            inputs=tuple(new[value] for value in old.inputs),
            attributes=map_dims(old.attributes, plain.__getitem__),
            outputs=tuple(new[value] for value in old.outputs),
        )
        inputs = list(node.inputs)
        stretched: dict[tuple[Value, Shape], Value] = {}
        for position, shape in _broadcasts(node).items() if node.op != "broadcast_to" else ():
            operand = inputs[position]
            if operand.shape != shape:
                if (operand, shape) not in stretched:
                    wide = stretched[operand, shape] = Value(operand.type.with_shape(shape))
                    nodes.append(Node("broadcast_to", (operand,), {"shape": shape}, (wide,), node.source))
                inputs[position] = stretched[operand, shape]
        nodes.append(replace(node, inputs=tuple(inputs)))
    return replace(
        graph,
        inputs=tuple(new[value] for value in graph.inputs),
        nodes=tuple(nodes),
        outputs=tuple(new[value] for value in graph.outputs),
    )
