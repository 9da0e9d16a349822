"""The gradient of a custom op: its own, or else that of its decomposition."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...shapes.builder import GraphBuilder
from ...shapes.custom import Use
from ...shapes.custom.emission import trace_decomposition, traced_call
from ...shapes.custom.operand import Operand
from ...shapes.errors import ShapeError, TraceError
from ...shapes.from_numpy import Traced
from ...shapes.from_numpy.tracing import adopt
from ...shapes.graph import Node, Value
from .registry import Cotangents, fitted, node_gradient
from .sweep import is_differentiable, pull_back, variable, zeros_like


@node_gradient("custom", "custom_kernel", "custom_on_host", "custom_gradient")
def custom(builder: GraphBuilder, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    """`node` has all the op's results, since the sweep joins siblings."""
    use = Use.of(node.attributes)
    operands = node.inputs[: -len(use.types)] if node.op == "custom_gradient" else node.inputs
    if use.definition.gradient:
        parts = _stated(builder, use, operands, node.outputs, given)
    elif use.definition.decomposition:
        by = [variable(builder, x) if is_wanted else x for x, is_wanted in zip(operands, wanted, strict=True)]
        varying = [x for x, is_wanted in zip(by, wanted, strict=True) if is_wanted]
        found = dict(
            zip(
                varying,
                pull_back(builder, trace_decomposition(builder, use, by), given, varying),
                strict=True,
            )
        )
        parts = list(map(found.get, by))
    else:
        raise builder.context.unsupported(
            f"{use.definition.name!r} ({use.definition.place}) has neither a gradient nor a decomposition"
        )
    parts += [None] * (len(node.inputs) - len(parts))
    return [
        _fitted(builder, use, part, x) if is_wanted and part is not None else None
        for x, is_wanted, part in zip(node.inputs, wanted, parts, strict=True)
    ]


def _stated(
    builder: GraphBuilder, use: Use, operands: Sequence[Value], results: Sequence[Value], given: Cotangents
) -> list[Value | None]:
    """What the op's own gradient gives for each operand."""
    function = use.definition.gradient
    assert function

    def tensors(values: Sequence[Value | None]) -> list[Operand | None]:
        return [None if x is None else Operand(builder, x) for x in values]

    seeds = [
        g or zeros_like(builder, y) if is_differentiable(y.dtype) else None
        for g, y in zip(given, results, strict=True)
    ]
    arguments = [use.packed(tensors(seeds)), use.packed(tensors(results)), *use.inputs(tensors(operands))]
    returned = traced_call(builder, "gradient", function, use, arguments)
    refusal = TraceError(
        f"{builder.context.source}: {use.definition.title('gradient', function)} must return an array "
        f"or None for each input, nested as the inputs are, got {returned!r:.80}"
        + "; (None,) stands for no gradient at all"
        * (returned is None)
    )
    parts: list[Any] = [None] * len(operands)
    stated = list(returned) if isinstance(returned, tuple | list) else [returned]
    floats = [
        k for k, at in enumerate(use.places) if any(is_differentiable(operands[j].dtype) for j in _listed(at))
    ]
    if returned is None or not floats[-1] < len(stated) <= len(use.places):
        raise refusal
    for at, part in zip(use.places, stated, strict=False):
        members = list(part) if isinstance(at, tuple) and isinstance(part, tuple | list) else [part]
        if at is not None and part is not None:
            if len(members) != len(_listed(at)):
                raise refusal
            for position, member in zip(_listed(at), members, strict=True):
                parts[position] = member
    if not all(isinstance(x, Traced | np.ndarray | None) for x in parts):
        raise refusal
    return [None if x is None else adopt(builder, x) for x in parts]


def _listed(place: int | tuple[int, ...] | None) -> tuple[int, ...]:
    return () if place is None else place if isinstance(place, tuple) else (place,)


def _fitted(builder: GraphBuilder, use: Use, cotangent: Value, operand: Value) -> Value:
    try:
        return fitted(builder, cotangent, operand)
    except ShapeError:
        title = use.definition.title("gradient", use.definition.gradient)
        raise builder.context.error(
            f"{title} gives {cotangent.type} for an input of {operand.type}"
        ) from None
