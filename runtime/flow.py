"""Runs a program with flow, the same on every device. Tensors stay on the device between its segments."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sympy import Symbol

from ..lowering.flow import cut
from ..lowering.flow.program import (
    Block,
    Branch,
    Check,
    Compute,
    Exchange,
    Hold,
    Join,
    Loop,
    ReadBack,
    Release,
    Segment,
    every_step,
    reads_of,
)
from ..lowering.flow.segments import copy_of
from ..shapes import dims
from ..shapes.binding import bind
from ..shapes.errors import InputError
from ..shapes.graph import Graph, Node, Value
from ..shapes.registry import map_dims, op_named
from .arrays import describe, home_of, to_host
from .device import Call, Executor, Runner
from .segments import Segments

_Arrays = dict[Value, Any]
"""A list is a tuple of arrays."""


class Flow:
    """A graph with flow, and all that its calls share."""

    def __init__(self, graph: Graph) -> None:
        self.program = cut(graph)
        self.segments = Segments()
        self._copies = list(map(copy_of, graph.outputs))
        self._reread = _reread_inputs(self.program)
        self._streams: dict[Node, np.random.PCG64] = {}
        self._lock = threading.Lock()

    def prepare(self, call: Call, device: Executor) -> Runner:
        """Raises `InputError` if the arguments break a condition that does not depend on data."""
        sizes, resident = bind(self.program.graph, call.arguments), device.resident(call.home)
        on_host = (k for k in self._reread if call.sources[k].is_host and not call.arguments[k].by_value)
        uploaded = [] if resident.is_host else list(on_host)
        homes = [resident if k in call.kept else call.home for k in range(len(self._copies))]
        like = replace(call, home=resident, owner=self.segments, kept=frozenset())

        def run(arguments: Sequence[Any]) -> list[Any]:
            inputs = list(arguments)
            for position in uploaded:
                inputs[position] = resident.receive(to_host(inputs[position]))
            execution = _Execution(self, device, like, sizes.copy())
            results, taken = execution.block(self.program, inputs, {}), set(map(id, arguments))
            for position, (result, home) in enumerate(zip(results.copy(), homes, strict=True)):
                if id(result) in taken:  # It has only passed through, and the caller is owed a fresh one.
                    (results[position],) = execution.segment(self._copies[position], [result])
                taken.add(id(result))
                if home_of(results[position]) != home:
                    results[position] = home.receive(to_host(results[position]))
            call.fallbacks.warn()
            return results

        return run

    def draw_key(self, node: Node) -> Any:
        with self._lock:
            if node not in self._streams:
                self._streams[node] = np.random.PCG64(node.attributes["seed"])
            return np.array(self._streams[node].random_raw(), node.output.dtype)


@dataclass(slots=True)
class _Execution:
    """One call."""

    flow: Flow
    device: Executor
    like: Call  # What its segments' calls have in common.
    sizes: dict[Symbol, int]

    def block(self, block: Block, inputs: Sequence[Any], outer: Mapping[Value, Any]) -> list[Any]:
        sizes, arrays = self.sizes, {value: outer[value] for value in block.captured}
        arrays.update(zip(block.inputs, inputs, strict=True))
        for step in block.steps:
            match step:
                case Segment():
                    operands = [arrays[x] for x in step.reads] + [sizes[x] for x in step.sizes]
                    arrays.update(zip(step.graph.outputs, self.segment(step, operands), strict=True))
                    del operands  # Or they would outlive their release.
                case Release():
                    for value in step.values:
                        del arrays[value]
                case Check():
                    if not dims.holds(step.constraint.condition, sizes):
                        raise InputError(step.constraint.explain_failure(sizes, step.verb))
                case ReadBack():
                    self._read_back(step.nodes, to_host(arrays[step.packed]).ravel().tolist())
                case Compute():
                    self._keep(step.nodes[-1], self._compute(step, arrays), arrays)
                case Hold():
                    self._keep(step.node, [self._hold(step.node, *map(arrays.get, step.node.inputs))], arrays)
                case Exchange():
                    self._keep(step.node, [self._exchange(step, arrays)], arrays)
                case Join():
                    self._keep(step.node, [self._join(step, arrays[step.node.inputs[0]])], arrays)
                case Branch():
                    side = (
                        step.then if dims.holds(step.node.attributes["condition"], sizes) else step.otherwise
                    )
                    self._keep(step.node, self.block(side, (), arrays), arrays)
                case Loop():
                    self._keep(step.node, self._loop(step, arrays), arrays)
        return [arrays[value] for value in block.outputs]

    def segment(self, segment: Segment, arrays: Sequence[Any]) -> list[Any]:
        return self.flow.segments.run(segment, arrays, self.device, self.like)

    def _keep(self, node: Node, results: Sequence[Any], arrays: _Arrays) -> None:
        arrays.update(zip(node.outputs, results, strict=True))
        if node.binds:
            self.sizes.update(_shown(node.binds, node.outputs, results))

    def _read_back(self, nodes: Iterable[Node], elements: list[int]) -> None:
        numbers = map(int, elements)
        for node in nodes:
            for symbol, number in zip(node.attributes["dims"], numbers, strict=False):
                if symbol in node.binds:
                    if number < 0 and symbol.is_nonnegative:
                        raise InputError(f"{node.source}: a size must not be negative, got {number}")
                    self.sizes[symbol] = number

    def _compute(self, step: Compute, arrays: _Arrays) -> list[Any]:
        hosted = {value: to_host(arrays[value]) for value in step.reads}
        for node in step.nodes:
            attributes = map_dims(node.attributes, lambda dim: dims.evaluate(dim, self.sizes))
            try:
                results = op_named(node.op).results(*(hosted[x] for x in node.inputs), **attributes)
            except InputError as error:
                raise InputError(f"{node.source}: {error}") from None
            hosted.update(zip(node.outputs, results, strict=True))
        return [result.copy() for result in results]

    def _hold(self, node: Node, *operands: Any) -> Any:
        if node.op == "draw_key":
            return self.flow.draw_key(node)
        if node.op == "list":
            return operands
        (items, *new), position = operands, dims.evaluate(node.attributes["position"], self.sizes)
        if node.op == "list_at":
            return items[position]
        return (*items[:position], *new, *items[position + (node.op == "list_erase") :])

    def _exchange(self, step: Exchange, arrays: _Arrays) -> Any:
        from .distributed.exchanging import exchange

        operands = [arrays[x] for x in step.node.inputs]
        if operands and not home_of(operands[0]).is_host and not describe(operands[0]).is_dense:
            operands = self.segment(step.copy, operands)
        return exchange(step.node, operands, self.sizes, self.device, self.like.home)

    def _join(self, step: Join, parts: Sequence[Any]) -> Any:
        node = step.node
        if not parts:
            sizes = {**self.sizes, **dict.fromkeys(node.binds, 0)}
            return np.empty([dims.evaluate(dim, sizes) for dim in node.output.shape], node.output.dtype)
        try:
            if step.stacking:
                parts = list(self._pass(step.stacking, parts))
            parts = [part for part in parts if part.shape[node.attributes["along"]]] or parts[:1]
            while len(parts) > 1:
                parts = list(self._pass(step.joining, parts))
        except InputError as error:
            raise InputError(f"{node.source}: {error}") from None
        return parts[0]

    def _pass(self, segments: Mapping[int, Segment], parts: Sequence[Any]) -> Iterator[Any]:
        done = 0
        for count, segment in segments.items():
            while done + count <= len(parts):
                yield from self.segment(segment, parts[done : done + count])
                done += count
        yield from parts[done:]

    def _loop(self, step: Loop, arrays: _Arrays) -> list[Any]:
        node, body, sizes = step.node, step.body, self.sizes
        given, states, turn = node.attributes, [arrays[value] for value in node.inputs], 0
        limit = None if given["limit"] is None else dims.evaluate(given["limit"], sizes)
        goes_on = dims.holds(given["enters"], sizes)
        while goes_on and turn != limit:
            sizes.update(_shown(given["state_sizes"], body.inputs, states))
            sizes[given["turn"]] = turn
            states = self.block(body, states, arrays)
            goes_on, turn = dims.holds(given["goes_on"], sizes), turn + 1
        if given["count"] in node.binds:
            sizes[given["count"]] = turn
        return states


def _shown(symbols: Sequence[Symbol], values: Sequence[Value], arrays: Sequence[Any]) -> dict[Symbol, int]:
    """The sizes that the arrays have for those of their values' dims that are `symbols`."""
    found = {}
    for value, array in zip(values, arrays, strict=True) if symbols else ():
        shape = (len(array),) if isinstance(array, tuple) else getattr(array, "shape", ())
        found.update({dim: size for dim, size in zip(value.shape, shape, strict=True) if dim in symbols})
    return found


def _reread_inputs(program: Block) -> list[int]:
    """The inputs that the device may read more than once, and that the host never looks at."""
    looks = (step for step in every_step(program) if isinstance(step, Compute | ReadBack))
    looked_at = {value for step in looks for value in reads_of(step)}
    counts = Counter(
        x for step in program.steps for x in reads_of(step) * (1 if isinstance(step, Segment) else 2)
    )
    return [k for k, value in enumerate(program.inputs) if counts[value] > 1 and value not in looked_at]
