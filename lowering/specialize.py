"""Narrow a graph to one case, in which shapes are plain and every broadcast is written out.

Inference keeps ``Broadcast(M, N)`` and ``min(n, 5)``, which is exact, but then no two loop spaces
are provably the same. Here each such choice is made as the example call has it, behind a guard.
"""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Add, Mul, Symbol

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.graph import Graph, Node, Value
from ..shapes.registry import map_dims, op_named
from ..shapes.tensor import Shape, TensorType
from .case import Case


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
        for operand, target in _broadcasts(node):
            for have, want in zip(reversed(operand.shape), reversed(target), strict=False):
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


def _broadcasts(node: Node) -> Iterator[tuple[Value, Shape]]:
    """Each operand that `node` may stretch, with the shape that it is stretched to."""
    result = node.output
    if op_named(node.op).elementwise or node.op == "broadcast_to":
        yield from ((operand, result.shape) for operand in node.inputs)
    elif node.op == "matmul":
        yield from ((operand, result.shape[:-2] + operand.shape[-2:]) for operand in node.inputs)
    elif node.op == "gather":
        table, *indices = node.inputs
        shape = result.shape[: result.rank - (table.rank - len(indices))]
        yield from ((index, shape) for index in indices)


def _factor_reshapes(graph: Graph, case: Case) -> None:
    """Where a reshape splits `c` into 32 groups, rename `c` to ``32 * part``."""
    for node in graph.nodes:
        for dim in node.output.shape if node.op == "reshape" else ():
            for quotient in sorted(case.normalize(dim).atoms(dims.FloorDiv), key=dims.to_text):
                numerator, divisor = quotient.args
                for factor in Mul.make_args(numerator):
                    if (
                        isinstance(factor, Symbol)
                        and case.normalize(factor) == factor
                        and factor not in dims.symbols_of(divisor)
                        and case.example(divisor) > 0
                        and case.example(factor) % case.example(divisor) == 0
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
        stretched: dict[Value, Value] = {}
        for operand, shape in _broadcasts(node) if node.op != "broadcast_to" else ():
            if operand.shape != shape and operand not in stretched:
                wide = stretched[operand] = Value(operand.type.with_shape(shape))
                nodes.append(Node("broadcast_to", (operand,), {"shape": shape}, (wide,), node.source))
        # A gather's table is never stretched, even if it is also one of the indices.
        kept = 1 if node.op == "gather" else 0
        inputs = node.inputs[:kept] + tuple(stretched.get(value, value) for value in node.inputs[kept:])
        nodes.append(replace(node, inputs=inputs))
    return replace(
        graph,
        inputs=tuple(new[value] for value in graph.inputs),
        nodes=tuple(nodes),
        outputs=tuple(new[value] for value in graph.outputs),
    )
