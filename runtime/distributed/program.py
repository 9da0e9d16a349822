"""A graph with placements, and the runners that its calls have on each rank."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...lowering.sharding.partition import Partition, Partitioner
from ...lowering.sharding.propagation import Form
from ...shapes import dims
from ...shapes.errors import InputError
from ...shapes.graph import Graph
from ...shapes.placed import Part, Placed, distributed_array, part_of, stored
from ...shapes.signature import Argument
from ..arrays import CUPY, NUMPY, TORCH, Home, common_home, home_of, to_host
from ..device import Executor, Runner
from ..selection import DeviceChoice
from .agreement import Agreement
from .exchanging import connect
from .world import World, current_world

Prepare: TypeAlias = Callable[[Graph, Sequence[Any], Home, Executor, frozenset[int]], Runner]
"""Gives the runner of a graph for ordinary arrays like these, with the positions of the results to keep."""


class Distributed:
    def __init__(self, graph: Graph, choice: DeviceChoice, kept: frozenset[int]) -> None:
        self.partitioner = Partitioner(graph)
        self._graph, self._choice, self._kept = graph, choice, kept
        self._constants: dict[tuple[Form, int, Home], Any] = {}

    def runner(self, arguments: Sequence[Argument], prepare: Prepare) -> Runner:
        """Raises `InputError` if the arguments do not fit."""
        partition = self.partitioner.partition(arguments)
        alone: list[Runner] = []
        runners: weakref.WeakKeyDictionary[World, Runner] = weakref.WeakKeyDictionary()

        def run(arrays: Sequence[Any]) -> list[Any]:
            if (world := current_world()) is None:
                alone[:] = alone or [self._alone(partition, arrays, prepare)]
                return alone[0](arrays)
            if world not in runners:
                runners[world] = self._as_rank(partition, arrays, prepare, world)
            return runners[world](arrays)

        return run

    def _alone(self, partition: Partition, example: Sequence[Any], prepare: Prepare) -> Runner:
        """A process on its own stands for all ranks, and computes whole arrays."""
        self._require(example, is_whole=True)
        wholes = list(map(stored, example))
        device = self._choice.device_for(home := common_home(wholes), [*map(home_of, wholes)])
        inner = prepare(self._graph, wholes, home, device, self._kept)
        return lambda arrays: _results(partition, inner(list(map(stored, arrays))), is_whole=True)

    def _as_rank(
        self, partition: Partition, example: Sequence[Any], prepare: Prepare, world: World
    ) -> Runner:
        self._require(example, is_whole=False)
        plan, rank = partition.plan, world.rank
        world.require(plan.everyone)
        held = [*map(stored, example), *(x.stored for x in self.partitioner.closed_over.values())]
        home = common_home(held)
        device = self._choice.device_for(home, [*map(home_of, held)], world.local_rank)
        local, resident = partition.local(rank), device.resident(home)
        feeds = [self._feed(partition, form, rank, resident) for form in local.fed]
        sizes = local.sizes(partition.sizes, rank)
        numbers = [sizes[symbol] for symbol in local.symbols]
        positions = [k for k, is_here in enumerate(local.has_output) if is_here]
        kept = frozenset(own for own, k in enumerate(positions) if k in self._kept)
        inner = prepare(local.graph, [*(feed(example) for feed in feeds), *numbers], home, device, kept)

        def run(arrays: Sequence[Any]) -> list[Any]:
            found = dict(zip(positions, inner([*(feed(arrays) for feed in feeds), *numbers]), strict=True))
            parts = [
                found[k] if k in found else home.receive(np.empty(0, x.dtype))
                for k, x in enumerate(self._graph.outputs)
            ]
            return _results(partition, parts, is_whole=False)

        agreement, member = Agreement(partition, resident), weakref.proxy(world)
        connected = functools.cache(lambda: connect(local.graph, member, device, resident))

        def run_together(arrays: Sequence[Any]) -> list[Any]:
            with agreement.reached(member):
                connected()
                return run(arrays)

        return run_together if agreement.is_needed and rank in plan.everyone else run

    def _feed(
        self, partition: Partition, form: Form, rank: int, resident: Home
    ) -> Callable[[Sequence[Any]], Any]:
        """What gives an input of the local graph."""
        x, spread = form
        if closed := self.partitioner.closed_over.get(x):
            return lambda arrays: closed.stored
        position = self._graph.inputs.index(x) if x in self._graph.inputs else None
        if position is not None and (spread is None or partition.arguments[position].sharding):
            return lambda arrays: stored(arrays[position])
        assert spread is not None
        key = spread.sharding.key([dims.evaluate(dim, partition.sizes) for dim in x.shape], rank)
        if position is not None:
            return lambda arrays: cut(arrays[position], key)
        if (form, rank, resident) not in self._constants:
            part = np.array(self.partitioner.constant(x)[key], order="C")
            self._constants[form, rank, resident] = resident.receive(part)
        constant = self._constants[form, rank, resident]
        return lambda arrays: constant

    def _require(self, arrays: Sequence[Any], *, is_whole: bool) -> None:
        parts = [part_of(x) for x in arrays if isinstance(x, Placed)]
        if any(x.is_whole != is_whole for x in (*parts, *self.partitioner.closed_over.values())):
            raise InputError(
                "an array on a mesh was made before its processes met, or is used after they parted"
            )


def cut(array: Any, key: tuple[Any, ...]) -> Any:
    """A view, if the array's library has them."""
    return (array if home_of(array).kind in (NUMPY, TORCH, CUPY) else to_host(array))[key]


def _results(partition: Partition, parts: Sequence[Any], *, is_whole: bool) -> list[Any]:
    return [
        part if spread is None else distributed_array(Part(x.dtype, shape, spread.sharding, part, is_whole))
        for part, (x, spread), shape in zip(parts, partition.plan.outputs, partition.shapes, strict=True)
    ]
