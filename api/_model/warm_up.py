"""Does ahead of time what the first calls in a range of sizes would have to do."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Protocol, runtime_checkable

import numpy as np

from dimfuse._sizes import named_ranges
from dimfuse.codegen.cache import KernelCache
from dimfuse.codegen.compiler import NoCompiler, compile_kernels, find_compiler
from dimfuse.codegen.plan import KernelSource, KernelStep, Plan
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.progress import with_progress
from dimfuse.codegen.ranges.cases import Covered, cover
from dimfuse.codegen.ranges.choices import Choices
from dimfuse.codegen.ranges.products import rehearsals
from dimfuse.codegen.ranges.space import Ranges, Space, allowed, dense_arguments, input_dims, within
from dimfuse.lowering.gpus import gpu_named
from dimfuse.lowering.limits import DeviceLimits
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.errors import DeviceError, InputError, UnsupportedError
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.runnable import require_runnable
from dimfuse.shapes.signature import Argument


@runtime_checkable
class _Gpu(Protocol):
    def warm_up(self, cubins: Mapping[KernelSource, bytes], rehearsals: Iterable[Plan]) -> None: ...


def warm_up(
    dispatcher: Dispatcher,
    graph: Graph,
    ranges: Mapping[str, object],
    gpu: str | None,
    conversions: Iterable[tuple[Dispatcher, Graph]] = (),
) -> int:
    """How many kernels the ranges need. `conversions` are what a call may run on its arguments first."""
    cache, compiler, sizes = KernelCache(dispatcher.cache_dir), find_compiler(), named_ranges(graph, ranges)
    only_fills = gpu is not None or not dispatcher.needs_kernels()
    if only_fills and gpu is None and isinstance(compiler, NoCompiler):
        return 0  # Calls run on the CPU, and need none.
    limits = dispatcher.limits() if gpu is None else gpu_named(gpu)
    needs = Needs(dispatcher, graph, sizes, limits)
    for converter, conversion in conversions:
        own = {dim: sizes[dim] for dim in input_dims(conversion) if dim in sizes}
        needs.kernels |= Needs(converter, conversion, own, limits).kernels
    cubins = compile_kernels(needs.kernels, limits.capability, compiler, cache)
    if cache.write_error:
        fault = f"cannot write to the cache {cache.folder.parent}: {cache.write_error.strerror}"
        if only_fills:
            raise DeviceError(fault)
        warnings.warn(fault, RuntimeWarning, stacklevel=3)
    if not only_fills and isinstance(device := dispatcher.device(), _Gpu):
        device.warm_up(cubins, with_progress(rehearsals(needs.cases), "Loading matrix kernels"))
        if not graph.has_flow:  # A loop might never end on made-up data.
            _call_each(dispatcher, graph, needs.cases)
    return len(cubins)


class Needs:
    """The cases and the kernels of all calls in `ranges` whose arrays are row-major and aligned."""

    def __init__(self, dispatcher: Dispatcher, graph: Graph, ranges: Ranges, limits: DeviceLimits) -> None:
        require_runnable(graph)
        self.cases: list[Covered] = []
        self.kernels: dict[KernelSource, None] = {}
        self._limits = limits
        for planner, bounds, by_value in self._segments(dispatcher, graph, ranges):
            for case in with_progress(cover(planner, bounds, limits, by_value), "Lowering cases"):
                if isinstance(case, Covered):
                    self.cases.append(case)
                    self.kernels |= dict.fromkeys(Choices(case, planner.variants, limits).kernels())

    def _segments(
        self, dispatcher: Dispatcher, graph: Graph, ranges: Ranges
    ) -> Iterator[tuple[Planner, Ranges, frozenset[int]]]:
        """Each plain graph that calls run, with its ranges and the positions of its host scalars."""
        scalars = frozenset(k for k, x in enumerate(graph.inputs) if not x.rank)
        ways = dict.fromkeys([scalars, frozenset[int]()])  # They may all be on the host, or on the device.
        if not graph.has_flow:
            yield from ((dispatcher.planner(graph), ranges, by_value) for by_value in ways)
            return
        space, facts, seen = Space(graph, ranges), graph.facts.copy(), set()
        for symbol, sizes in ranges.items():
            facts.assume(within(symbol, sizes))
        for arguments in (dense_arguments(graph, x, way) for x in space.spread() for way in ways):
            with suppress(InputError):  # At the data sizes that a visit makes up.
                for planner, visit in dispatcher.visits(graph, arguments):
                    self._add_launches(planner, visit.arguments)
                    symbols = input_dims(visit.graph)
                    by_value = frozenset(k for k, x in enumerate(visit.arguments) if x.by_value)
                    # The parts that a loop joins have a dim each, and too many patterns to compile ahead.
                    is_join = not all(x in space.symbols or dims.depends_on_data(x) for x in symbols)
                    if not is_join and (planner, by_value) not in seen:
                        seen.add((planner, by_value))
                        yield planner, {x: allowed(facts, x, ranges) for x in symbols}, by_value

    def _add_launches(self, planner: Planner, arguments: Sequence[Argument]) -> None:
        with suppress(UnsupportedError):  # An open range has sizes that no GPU can launch.
            steps = planner.plan(arguments, self._limits).steps
            self.kernels |= {step.source: None for step in steps if isinstance(step, KernelStep)}


def _call_each(dispatcher: Dispatcher, graph: Graph, cases: Iterable[Covered]) -> None:
    """A small call brings a case's weights to the GPU, and makes the pools and streams that all calls use."""
    for case in cases:
        arguments = dense_arguments(graph, case.smallest)
        with suppress(InputError):  # An index of 0 may be out of range.
            dispatcher([np.zeros(argument.shape, argument.dtype) for argument in arguments])
