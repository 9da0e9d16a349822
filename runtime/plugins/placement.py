"""Decides where each node of a graph runs, for the sizes of one signature."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np
from sympy import Symbol

from ...lowering.simplify import SMALL, is_fixed, simplify
from ...shapes import dims
from ...shapes.binding import bind
from ...shapes.dtypes import Array
from ...shapes.errors import InputError
from ...shapes.graph import Graph, Node, Value
from ...shapes.registry import map_dims, op_named
from ...shapes.runnable import require_evaluable
from ...shapes.signature import Argument
from ..operation import Kernel, Operand, Operation
from .equivalents import equivalents
from .steps import Draw, Fill, Native, OnHost, Placement, Step, Use


class Placer:
    """What all the signatures of a graph share. Its constants last, so that each is uploaded once."""

    def __init__(self, graph: Graph, ask: Callable[[Operation], Kernel | None]) -> None:
        self.graph, self.ask = simplify(graph), ask
        self._equivalents: dict[Node, list[tuple[Node, ...]]] = {}
        self._folded: dict[Node, Array] = {}

    def place(self, arguments: Sequence[Argument]) -> Placement:
        """Raises `InputError` if the arguments do not fit."""
        walk = _Walk(self, bind(self.graph, arguments))
        for value, argument in zip(self.graph.inputs, arguments, strict=True):
            if 0 in argument.shape:
                walk.know(value, np.empty(argument.shape, argument.dtype))
            elif argument.by_value:
                walk.on_host.add(value)
        steps = [step for node in self.graph.nodes for step in walk.steps_of(node)]
        return walk.finish(steps)

    def equivalents(self, node: Node) -> list[tuple[Node, ...]]:
        if node not in self._equivalents:
            self._equivalents.setdefault(node, list(equivalents(node, self.graph)))
        return self._equivalents[node]

    def folded(self, node: Node, operation: Operation, operands: Sequence[Array]) -> Array:
        if node not in self._folded:
            self._folded.setdefault(node, evaluate(operation, operands, node.source))
        return self._folded[node]


class _Walk:
    def __init__(self, placer: Placer, sizes: Mapping[Symbol, int]) -> None:
        self.placer, self.sizes = placer, sizes
        self.roots: dict[Value, Value] = {}
        self.constants: dict[Value, Array] = {}
        self.on_host: set[Value] = set()  # The roots that the host has without asking the device.
        self.counters: set[Value] = set()  # The roots that hold 0, 1, 2, ...

    def know(self, value: Value, array: Array) -> None:
        self.constants[value] = array
        self.on_host.add(value)

    def steps_of(self, node: Node) -> list[Step]:
        if (steps := self._without_fallback(node, ())) is not None:
            return steps
        operation, uses = self._operation(node)
        require_evaluable(replace(self.placer.graph, nodes=(node,)))
        return [OnHost(operation, uses, node.output, node.source, is_fallback=True)]

    def finish(self, steps: Sequence[Step]) -> Placement:
        outputs = [self._use(value) for value in self.placer.graph.outputs]
        needed, live, dying = {use.root for use in outputs}, [], []
        for step in reversed(steps):
            if step.result in needed:
                live.append(step)
                dying.append([*{use.root for use in step.operands} - needed])
                needed.update(dying[-1])
        constants = {root: array for root, array in self.constants.items() if root in needed}
        return Placement(live[::-1], dying[::-1], constants, outputs)

    def _without_fallback(self, node: Node, trying: tuple[object, ...]) -> list[Step] | None:
        """`trying` has the ops that `node` is a part of, so that no formula leads back to itself."""
        if node.op == "constant":
            self.know(node.output, node.attributes["value"])
            return []
        operation, uses = self._operation(node)
        parts, result = (operation, uses, node.output, node.source), operation.output
        if node.op == "iota":
            self.counters.add(node.output)
        if not result.size:
            self.know(node.output, np.empty(result.shape, result.dtype))
            return []
        if _is_reshape(operation):
            self.roots[node.output] = uses[0].root
            return []
        has_all = op_named(node.op).evaluates and all(use.root in self.on_host for use in uses)
        folds = has_all and all(use.root in self.constants for use in uses) and is_fixed(node)
        if folds and result.nbytes <= sum(x.nbytes for x in operation.inputs):
            return self._fold(node, operation, uses)
        if not all(x.size for x in operation.inputs) or (
            has_all and (result.size == 1 or node.op == "from_dims")
        ):
            return self._leave_to_host(OnHost(*parts, is_fallback=False))
        if (
            node.op == "philox"
            and uses[2].root in self.counters
            and all(x.size == 1 for x in operation.inputs[:2])
        ):
            return [Draw(operation, uses[:2], node.output, node.source)]
        if kernel := self.placer.ask(operation):
            return [Native(*parts, kernel)]
        if has_all and node.op == "broadcast_to" and operation.inputs[0].size == 1:
            return [Fill(*parts)]
        if folds:
            return self._fold(node, operation, uses)
        if has_all and (result.size <= SMALL or not uses):
            return self._leave_to_host(OnHost(*parts, is_fallback=False))
        key = node.op, operation.inputs[0].dtype if uses else None
        for nodes in self.placer.equivalents(node) if key not in trying else ():
            if (steps := self._all_without_fallback(nodes, (*trying, key))) is not None:
                return steps
        return None

    def _all_without_fallback(self, nodes: Sequence[Node], trying: tuple[object, ...]) -> list[Step] | None:
        """One fallback for the whole op is cheaper than one for each part that the device lacks."""
        steps: list[Step] = []
        for node in nodes:
            if (more := self._without_fallback(node, trying)) is None:
                return None
            steps += more
        return steps

    def _fold(self, node: Node, operation: Operation, uses: Sequence[Use]) -> list[Step]:
        operands = [self.constants[use.root].reshape(use.shape) for use in uses]
        self.know(node.output, self.placer.folded(node, operation, operands))
        return []

    def _leave_to_host(self, step: OnHost) -> list[Step]:
        if all(use.root in self.on_host for use in step.operands):
            self.on_host.add(step.result)
        return [step]

    def _use(self, value: Value) -> Use:
        return Use(self.roots.get(value, value), tuple(dims.evaluate(dim, self.sizes) for dim in value.shape))

    def _operation(self, node: Node) -> tuple[Operation, tuple[Use, ...]]:
        pairs = [(value.dtype, self._use(value)) for value in node.inputs]
        if node.op == "concat":
            pairs = [(dtype, use) for dtype, use in pairs if 0 not in use.shape]
        attributes = map_dims(node.attributes, lambda dim: dims.evaluate(dim, self.sizes))
        operation = Operation(
            name="cast" if node.op == "narrow" else node.op,
            inputs=tuple(Operand(dtype, use.shape) for dtype, use in pairs),
            output=Operand(node.output.dtype, self._use(node.output).shape),
            attributes=MappingProxyType({**op_named(node.op).defaults, **attributes}),
        )
        return _as_sum(operation) if node.op == "reduce_as" else operation, tuple(use for _, use in pairs)


def evaluate(operation: Operation, operands: Sequence[Array], source: object) -> Array:
    try:
        return op_named(operation.name).evaluate(*operands, **operation.attributes)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _as_sum(operation: Operation) -> Operation:
    (x,), shape = operation.inputs, operation.output.shape
    padded = (1,) * (len(x.shape) - len(shape)) + shape
    axes = tuple(k for k, size in enumerate(x.shape) if size != padded[k])
    attributes = MappingProxyType({"axes": axes, "keepdims": True})
    return replace(operation, name="sum", output=Operand(x.dtype, padded), attributes=attributes)


def _is_reshape(operation: Operation) -> bool:
    """Whether the result is its one operand's bytes, in their order."""
    given = operation.attributes
    if len(operation.inputs) != 1:
        return False
    (x,), result = operation.inputs, operation.output
    if (x.dtype, x.size) != (result.dtype, result.size):
        return False
    if operation.name == "transpose":
        moved = [axis for axis in given["permutation"] if x.shape[axis] > 1]
        return moved == sorted(moved)
    if operation.name == "slice":
        return bool(given["step"] == 1)
    return operation.name in _SAME_AT_EQUAL_SIZE


_SAME_AT_EQUAL_SIZE = frozenset(
    {"broadcast_to", "cast", "concat", "custom_gradient", "reshape", "stop_gradient", "sum"}
)
