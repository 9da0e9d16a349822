"""What the schedulers choose for one step of a host program, as a decision tree on the input sizes."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...lowering.host import Multiply, Run, RunMixed
from ...lowering.ir import Buffer
from ...lowering.kernel import Kernel
from ...lowering.limits import DeviceLimits
from ...lowering.schedules.launch import GeneralScheduler, Launch, Occasion, Schedule
from ...lowering.schedules.mixed import MixedScheduler
from ...lowering.schedules.symbolic import maximum
from ...shapes.dims import Dim
from ..plan import KernelSource
from ..variants import Variants
from .cases import Covered
from .exploration import Tree, explore, leaves
from .expressions import Number
from .traced import Oracle, number_of, settled, traced

_Scheduling = Callable[[Occasion], list[Launch]]


class Start(NamedTuple):
    """One launch."""

    schedule: Schedule
    wide: bool
    source: KernelSource
    grid: tuple[Number, ...]
    block: tuple[Number, ...]
    cluster: Number
    shared_bytes: Number
    scratch_bytes: Number
    scalars: tuple[Number, ...]
    times: Number | None


class KernelCall(NamedTuple):
    buffers: tuple[int, ...]
    """Positions among the step's buffers, which those of `Choice.stacked` follow."""
    can_fault: bool
    scratch_bytes: Number
    starts: tuple[Start, ...]


@dataclass(frozen=True)
class Choice:
    calls: tuple[KernelCall, ...]
    stacked: tuple[Number, ...] = ()
    """The bytes of the buffers whose size the schedule decides."""


class Choices:
    """The trees of one case. Equal layers share theirs."""

    def __init__(self, case: Covered, variants: Callable[[Kernel], Variants], limits: DeviceLimits) -> None:
        self._case, self._variants, self._limits = case, variants, limits
        self._trees: dict[Hashable, list[Tree[Choice]]] = {}

    def kernels(self) -> Iterator[KernelSource]:
        """Those of the calls that a search finds."""
        for step in self._case.program.steps:
            if not isinstance(step, Multiply):
                for part in (step, *step.apart) if isinstance(step, RunMixed) else (step,):
                    self.trees(part, complete=False)
        for choice in (x for trees in self._trees.values() for x in leaves(trees[0]) if x):
            yield from (start.source for call in choice.calls for start in call.starts)

    def buffers(self, step: Run | RunMixed) -> list[Buffer]:
        """Those that the step is given."""
        used = dict.fromkeys(buffer for run in _runs(step) for buffer in run.buffers)
        return [buffer for buffer in used if buffer not in self._stacked(step)]

    def trees(self, step: Run | RunMixed, complete: bool) -> list[Tree[Choice]]:
        """The first with an answer for a call serves it. If none has one, a mixed step runs apart.

        With `complete`, a run has answers also for the calls that a search does not find.
        """
        runs = [(x.kernel, x.sizes, self._reaches(x), self._positions(step, x)) for x in _runs(step)]
        if (key := (complete, *runs)) not in self._trees:
            self._trees[key] = (
                self._of_run(step, complete) if isinstance(step, Run) else [self._of_mixed(step)]
            )
        return self._trees[key]

    def _of_run(self, run: Run, complete: bool) -> list[Tree[Choice]]:
        def tree(schedule: _Scheduling, blindly: bool) -> Tree[Choice]:
            def choose(oracle: Oracle) -> Choice:
                return Choice((self._call(run, run, self._sizes(oracle), schedule),))

            return explore(choose, self._case.region, blindly=blindly)

        scheduler = self._variants(run.kernel).scheduler
        if not (complete and isinstance(scheduler, GeneralScheduler)):
            return [tree(scheduler.launches, blindly=complete)]
        best = tree(scheduler.launches, blindly=False)
        return [best, tree(scheduler.general, blindly=True)] if None in leaves(best) else [best]

    def _of_mixed(self, step: RunMixed) -> Tree[Choice]:
        scheduler, counts = self._variants(step.together.kernel).scheduler, self._case.program.memory.sizes
        assert isinstance(scheduler, MixedScheduler)

        def choose(oracle: Oracle) -> Choice | None:
            teams = scheduler.teams(self._occasion(step.together, self._sizes(oracle, {step.teams: 0})))
            if not teams:
                return None
            size = self._sizes(oracle, {step.teams: number_of(teams)})
            calls = (
                self._call(step, x, size, self._variants(x.kernel).scheduler.launches) for x in _runs(step)
            )
            stacked = (number_of(size(counts[x]) * x.dtype.itemsize) for x in self._stacked(step))
            return Choice(tuple(calls), tuple(stacked))

        return explore(choose, self._case.region, blindly=False)

    def _call(
        self, step: Run | RunMixed, run: Run, size: Callable[[Dim], int], schedule: _Scheduling
    ) -> KernelCall:
        variants, occasion = self._variants(run.kernel), self._occasion(run, size)
        launches, common = schedule(occasion), variants.scalars(occasion)
        starts = tuple(
            Start(
                chosen,
                occasion.wide,
                variants.source(chosen, occasion.wide),
                tuple(map(number_of, launch.grid)),
                tuple(map(number_of, launch.block)),
                number_of(launch.cluster),
                number_of(launch.shared_bytes),
                number_of(launch.scratch_bytes),
                tuple(map(number_of, (*common, *launch.scalars))),
                None if launch.times is None else number_of(launch.times),
            )
            for launch, chosen in ((launch, settled(launch.schedule)) for launch in launches)
        )
        scratch_bytes = number_of(launches[0].scratch_bytes)
        return KernelCall(self._positions(step, run), run.kernel.can_fault, scratch_bytes, starts)

    def _occasion(self, run: Run, size: Callable[[Dim], int]) -> Occasion:
        largest = maximum(0, *map(size, self._reaches(run)))
        aligned = [0] * len(run.buffers)
        return self._variants(run.kernel).occasion([*map(size, run.sizes)], aligned, largest, self._limits)

    def _reaches(self, run: Run) -> tuple[Dim, ...]:
        counts = (self._case.program.memory.sizes[buffer] for buffer in run.buffers)
        return tuple(dict.fromkeys((*run.tensor_sizes, *counts)))

    def _sizes(self, oracle: Oracle, more: dict[Dim, Number] | None = None) -> Callable[[Dim], int]:
        formulas = self._case.formulas.knowing(more) if more else self._case.formulas
        return lambda dim: traced(formulas(dim), oracle)

    def _positions(self, step: Run | RunMixed, run: Run) -> tuple[int, ...]:
        return tuple(map([*self.buffers(step), *self._stacked(step)].index, run.buffers))

    def _stacked(self, step: Run | RunMixed) -> list[Buffer]:
        return [] if isinstance(step, Run) else step.partial_sums(self._case.program.memory)


def _runs(step: Run | RunMixed) -> tuple[Run, ...]:
    return (step,) if isinstance(step, Run) else (step.together, step.finish)
