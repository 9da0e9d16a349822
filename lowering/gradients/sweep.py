"""The backward sweep. Its nodes join the graph that it differentiates, where an outer sweep sees them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...shapes import idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import FLOATS, LIST, DType
from ...shapes.errors import UnsupportedError
from ...shapes.graph import Node, Value
from .registry import NO_GRADIENT, RULES, Cotangents, has_shape_of
from .siblings import with_siblings_joined


def is_differentiable(dtype: DType) -> bool:
    return dtype in FLOATS or dtype.kind == "c"


def variable(builder: GraphBuilder, x: Value) -> Value:
    """A new name for `x`, to differentiate by. Uses of `x` itself count as constants."""
    copy = Value(x.type.with_shape(x.shape))
    builder.append(Node("reshape", (x,), {"shape": x.shape}, (copy,), builder.context.source))
    return copy


def vector_jacobian_product(
    builder: GraphBuilder,
    outputs: Sequence[Value],
    cotangents: Cotangents,
    variables: Sequence[Value],
    *,
    on_mesh: bool = False,
) -> list[Value]:
    """`pull_back` in torch's convention. Rules multiply by the complex derivative, not by its conjugate."""

    def conjugate(x: Value) -> Value:
        return builder.add("conj", x) if x.dtype.kind == "c" else x

    seeds = [None if x is None else conjugate(x) for x in cotangents]
    return list(map(conjugate, pull_back(builder, outputs, seeds, variables, on_mesh=on_mesh)))


def pull_back(
    builder: GraphBuilder,
    outputs: Sequence[Value],
    cotangents: Cotangents,
    variables: Sequence[Value],
    *,
    on_mesh: bool = False,
) -> list[Value]:
    """The cotangents of `variables`, given those of `outputs`. With `on_mesh`, they lie as those do."""
    totals: dict[Value, Value] = {}

    def contribute(value: Value, part: Value) -> None:
        totals[value] = builder.add("add", totals[value], part) if value in totals else part

    for output, seed in zip(outputs, cotangents, strict=True):
        if seed is not None:
            fits = has_shape_of(builder, seed, output)
            contribute(output, seed if fits else builder.add("reshape", seed, shape=output.shape))
    active, path = set(variables), []
    for node in _ancestors(builder, list(totals), active):
        if not active.isdisjoint(node.inputs):
            active.update(filter(has_cotangent, node.outputs))
            path.append(node)
    for node in reversed(with_siblings_joined(builder, path)):
        given = [totals.pop(value, None) for value in node.outputs]
        if not any(given):
            continue
        if node.op not in RULES:
            reason = NO_GRADIENT.get(node.op, "no rule is registered for it")
            raise UnsupportedError(f"{node.source}: the op {node.op!r} has no gradient, since {reason}")
        with builder.at(replace(node.source, op=f"gradient of {node.source.op}")):
            parts = RULES[node.op](builder, node, given, [value in active for value in node.inputs])
            for value, part in zip(node.inputs, parts, strict=True):
                if part is not None:
                    if on_mesh and node.op in ("sum", "mean"):  # Or each rank would broadcast to the whole.
                        part = builder.add("reshard_like", part, value, if_free=True)
                    contribute(value, part)
    found = {x: totals.get(x) or zeros_like(builder, x) for x in variables}
    return [builder.add("reshard_like", found[x], x) if on_mesh else found[x] for x in variables]


def zeros_like(builder: GraphBuilder, x: Value) -> Value:
    return idioms.full(builder, x.shape, 0, x.dtype)


def has_cotangent(value: Value) -> bool:
    return is_differentiable(value.dtype) or value.dtype == LIST


def _ancestors(builder: GraphBuilder, values: Sequence[Value], ends: Collection[Value]) -> list[Node]:
    """The nodes that floats pass through on their way to `values`, each after those that it reads."""
    ordered: dict[Node, None] = {}
    pending = [(value, False) for value in reversed(values)]
    while pending:
        value, is_ready = pending.pop()
        node = builder.producer(value)
        if node is None or node in ordered or value in ends:
            continue
        if is_ready:
            ordered[node] = None
        else:
            pending += [(value, True), *((x, False) for x in reversed(node.inputs) if has_cotangent(x))]
    return list(ordered)
