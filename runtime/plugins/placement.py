"""Decides where each node of a graph runs, for the sizes of one signature."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from sympy import Symbol

from ...lowering.simplify import SMALL, is_fixed, simplify
from ...shapes import dims
from ...shapes.binding import bind
from ...shapes.dtypes import Array
from ...shapes.graph import Graph, Node, Value
from ...shapes.runnable import require_evaluable
from ...shapes.signature import Argument
from ..operation import Kernel, Operand, Operation
from .equivalents import equivalents
from .operations import evaluate, is_reshape, operation_of
from .steps import Draw, Fill, Native, OnHost, Placement, Step, Use
from .vocabulary import offered

_SLIGHT_BYTES = 256


class Placer:
    """What all the signatures of a graph share. Its constants last, so that each is uploaded once."""

    def __init__(self, graph: Graph, ask: Callable[[Operation], Kernel | None]) -> None:
        self.graph, self.ask = simplify(graph), ask
        require_evaluable(self.graph)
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
        self.ask = cache(placer.ask)  # Equal layers share a kernel, which the device may have to compile.
        self.roots: dict[Value, Value] = {}
        self.constants: dict[Value, Array] = {}
        self.on_host: set[Value] = set()  # The roots that the host has without asking the device.
        self.fixed: set[Value] = set()  # The values that are the same in every call, at every size.
        self.counters: set[Value] = set()  # The roots that hold 0, 1, 2, ...

    def know(self, value: Value, array: Array) -> None:
        self.constants[value] = array
        self.on_host.add(value)

    def steps_of(self, node: Node) -> list[Step]:
        if (steps := self._without_fallback(node, ())) is not None:
            return steps
        operation, uses = self._operation(node)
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
            self.fixed.add(node.output)
            return []
        operation, uses = self._operation(node)
        if self._needs_no_step(node, operation, uses):
            return []
        parts, inputs = (operation, uses, node.output, node.source), operation.inputs
        host_has_all = all(use.root in self.on_host for use in uses)
        is_number = host_has_all and (operation.output.size == 1 or node.op == "from_dims")
        if is_number or any(x.size == 0 for x in inputs):
            return self._leave_to_host(OnHost(*parts, is_fallback=False))
        if node.op == "philox" and uses[2].root in self.counters and inputs[0].size == inputs[1].size == 1:
            return [Draw(operation, uses[:2], node.output, node.source)]
        if (offer := offered(operation)) and (kernel := self.ask(offer)) is not None:
            return [Native(*parts, kernel)]
        if host_has_all and node.op == "broadcast_to" and inputs[0].size == 1:
            return [Fill(*parts)]
        if self._is_fixed(node):
            self._fold(node, operation, uses)
            return []
        if host_has_all and (operation.output.size <= SMALL or not uses):
            return self._leave_to_host(OnHost(*parts, is_fallback=False))
        key = node.op, inputs[0].dtype
        for nodes in self.placer.equivalents(node) if key not in trying else ():
            if (steps := self._all_without_fallback(nodes, (*trying, key))) is not None:
                return steps
        return None

    def _needs_no_step(self, node: Node, operation: Operation, uses: Sequence[Use]) -> bool:
        """Takes note of the result if it is empty, a reshape, or work on weights that does not grow them."""
        result = operation.output
        if node.op == "iota":
            self.counters.add(node.output)
        if not result.size:
            self.know(node.output, np.empty(result.shape, result.dtype))
        elif is_reshape(operation):
            self.roots[node.output] = uses[0].root
            self.fixed.update(node.outputs if self._is_fixed(node) else ())
        elif (
            self._is_fixed(node) and result.nbytes <= sum(x.nbytes for x in operation.inputs) + _SLIGHT_BYTES
        ):
            self._fold(node, operation, uses)
        else:
            return False
        return True

    def _is_fixed(self, node: Node) -> bool:
        return self.fixed.issuperset(node.inputs) and is_fixed(node)

    def _all_without_fallback(self, nodes: Sequence[Node], trying: tuple[object, ...]) -> list[Step] | None:
        """One fallback for the whole op is cheaper than one for each part that the device lacks."""
        steps: list[Step] = []
        for node in nodes:
            if (more := self._without_fallback(node, trying)) is None:
                return None
            steps += more
        return steps

    def _fold(self, node: Node, operation: Operation, uses: Sequence[Use]) -> None:
        operands = [self.constants[use.root].reshape(use.shape) for use in uses]
        self.know(node.output, self.placer.folded(node, operation, operands))
        self.fixed.add(node.output)

    def _leave_to_host(self, step: OnHost) -> list[Step]:
        if all(use.root in self.on_host for use in step.operands):
            self.on_host.add(step.result)
        return [step]

    def _use(self, value: Value) -> Use:
        return Use(self.roots.get(value, value), tuple(dims.evaluate(dim, self.sizes) for dim in value.shape))

    def _operation(self, node: Node) -> tuple[Operation, tuple[Use, ...]]:
        uses = tuple(use for use in map(self._use, node.inputs) if node.op != "concat" or 0 not in use.shape)
        return operation_of(node, [Operand(use.root.dtype, use.shape) for use in uses], self.sizes), uses
