"""Finds neighbouring sizes for which the schedulers choose different kernels, by asking the schedulers."""

from collections.abc import Hashable, Iterator
from functools import cache
from itertools import islice, pairwise

from sympy import Symbol

from dimfuse.codegen.plan import KernelSource, KernelStep
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.variants import Variants
from dimfuse.lowering.flow.cutting import cut
from dimfuse.lowering.flow.visits import visits
from dimfuse.lowering.schedules.launch import Schedule
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.graph import Graph

from ._space import Space
from ._subjects import Sizes, Subject

_CONTEXTS = 3, 40
"""The other dims are this large. Few rows and many are scheduled differently. 0 and 1 are drawn anyway."""
_MOST_DIMS = 4
_MOST_LAUNCHES = 30_000  # That all the plans may have together, so that a large model costs only seconds.
_LOWERING = 100  # A new case costs as much as this many plans.
_MOST_GRAPHS = 8


def boundaries(subject: Subject, space: Space) -> list[tuple[Symbol, Sizes]]:
    """Calls on both sides of each boundary, each with the dim that crosses it."""
    schedules, found = _Schedules(subject), list[tuple[Symbol, Sizes]]()
    free = (x for x in space.free if space.bounds[x][0] != space.bounds[x][1])
    symbols = list(islice(free, _MOST_DIMS))
    try:
        for others in _CONTEXTS[: len(symbols)]:
            # In turns, so that each dim gets its first boundaries before the work runs out.
            searches = {x: _along(x, others, space, schedules) for x in symbols}
            while searches and not schedules.is_spent:
                for symbol, search in list(searches.items()):
                    if pair := next(search, None):
                        found += [(symbol, sizes) for sizes in pair]
                    else:
                        del searches[symbol]
    except DimfuseError:  # It cannot be lowered, so it has no schedules.
        pass
    return found


def _along(
    symbol: Symbol, others: int, space: Space, schedules: "_Schedules"
) -> Iterator[tuple[Sizes, Sizes]]:
    """One boundary in each octave that has any. Odd sizes come last, so vectors rarely mislead it."""
    context = space.near({x: max(others, size) for x, size in space.least.items()}) or space.least
    cap = space.cap(symbol, context)

    def call(size: int) -> Sizes:
        return space.near({symbol: size} | {**context, symbol: size}) or context

    for low, high in pairwise([*(2**k for k in range(1, (cap - 1).bit_length())), cap]):
        before = schedules.at(call(low))
        if before != schedules.at(call(high)):
            while high - low > 1:
                middle = low + 2 ** ((high - low - 1).bit_length() - 1)
                low, high = (middle, high) if schedules.at(call(middle)) == before else (low, middle)
            yield call(low), call(high)
        if schedules.is_spent:
            return


class _Unwritten(Variants):
    """Only the choice of a schedule matters here, and writing its CUDA is most of the work."""

    def source(self, schedule: Schedule, wide: bool) -> KernelSource:
        return KernelSource("", "")


class _Schedules:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._launches, self._lowered = subject, 0, set[int]()
        self._cut = cache(lambda graph: cut(graph) if graph.has_flow else graph)
        self._planner, self._known = cache(_planner), dict[Hashable, Hashable]()

    @property
    def is_spent(self) -> bool:
        return self._launches > _MOST_LAUNCHES or self._cut.cache_info().currsize > _MOST_GRAPHS

    def at(self, sizes: Sizes) -> Hashable:
        if (key := frozenset(sizes.items())) not in self._known:
            self._known[key] = tuple(self._chosen(sizes))
        return self._known[key]

    def _chosen(self, sizes: Sizes) -> Iterator[object]:
        graph, arguments = self._subject.call(sizes)
        for visit in visits(self._cut(graph), arguments, {}):
            program, recorder = self._planner(visit.graph).record(visit.arguments, self._subject.limits)
            self._launches += len(recorder.records) * (1 if id(program) in self._lowered else _LOWERING)
            self._lowered.add(id(program))
            for record in recorder.records:
                if record.launch and isinstance(record.step, KernelStep):
                    yield (
                        record.launch.schedule,
                        record.step.block,
                        record.step.cluster,
                        record.step.scalar_bytes,
                    )


def _planner(graph: Graph) -> Planner:
    planner = Planner(graph)
    planner.variants = cache(_Unwritten)
    return planner
