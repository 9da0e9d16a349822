"""Runs graphs on the CPU: each core op runs by its NumPy evaluation, with no fusion and no compiler."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..shapes import dims
from ..shapes.binding import bind
from ..shapes.dtypes import Array
from ..shapes.errors import InputError
from ..shapes.graph import Graph, Node, Value
from ..shapes.registry import map_dims, op_named
from ..shapes.runnable import require_evaluable
from .arrays import NUMPY, Home, to_host
from .device import Call, Runner


class NumpyExecutor:
    """The device's memory is the host's, so arrays are read where they lie, and views stay views."""

    limits = None

    def resident(self, home: Home) -> Home:
        return Home(NUMPY, None)

    def prepare(self, call: Call) -> Runner:
        sizes = bind(call.program.graph, call.arguments)
        require_evaluable(graph := call.program.pruned)
        return partial(_run, graph, _steps(graph, sizes), call.home)


class _Step(NamedTuple):
    node: Node
    evaluate: Callable[..., Array]
    dying: list[Value]  # What no later step reads.


def _steps(graph: Graph, sizes: Mapping[Any, int]) -> list[_Step]:
    steps, needed = [], set(graph.outputs)
    for node in reversed(graph.nodes):
        attributes = map_dims(node.attributes, lambda dim: dims.evaluate(dim, sizes))
        dying = {*node.inputs, *node.outputs} - needed
        needed |= dying
        steps.append(_Step(node, partial(op_named(node.op).evaluate, **attributes), list(dying)))
    return steps[::-1]


def _run(graph: Graph, steps: Sequence[_Step], home: Home, arguments: Sequence[Any]) -> list[Any]:
    arrays = dict(zip(graph.inputs, map(to_host, arguments), strict=True))
    for node, evaluate, dying in steps:
        try:
            arrays[node.output] = evaluate(*(arrays[value] for value in node.inputs))
        except InputError as error:
            raise InputError(f"{node.source}: {error}") from None
        for value in dying:
            del arrays[value]
    outputs = zip(graph.outputs, graph.output_orders, strict=True)
    return [home.receive(fresh(arrays[value], order)) for value, order in outputs]


def fresh(array: Array, order: tuple[int, ...] | None) -> Array:
    """A dense copy with its axes in `order`: `array` may be a view of an input, or of another result."""
    if order is None:
        return array.copy()
    return array.transpose(order).copy().transpose(np.argsort(order).tolist())
