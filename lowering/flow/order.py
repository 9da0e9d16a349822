"""The order of a graph's tasks, in stages. The tasks of a stage are done together.

All runs as early as it can, so the host waits only when nothing else is left, and for many sizes at once.
Nodes share a segment only if they have the same data sizes. A segment is lowered for each pattern of empty
tensors and planned for each combination of sizes, so that one for all the experts of a layer would seldom
meet a call that it has seen.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from sympy import Symbol

from .recipes import Need
from .tasks import Kind, Task, Work

_FEW = 24
"""So many nodes cost less to plan again with their neighbours than to run as a segment of their own."""


class Stage(NamedTuple):
    kind: Kind
    tasks: list[Task]
    sizes: frozenset[Symbol] = frozenset()


class _Agenda:
    def __init__(self, work: Work) -> None:
        given = {x for task in work.tasks for x in task.gives}
        self._positions = {task: position for position, task in enumerate(work.tasks)}
        self._missing = {task: len(task.needs & given) for task in work.tasks}
        self._waiting: defaultdict[Need, list[Task]] = defaultdict(list)
        for task in work.tasks:
            for need in task.needs & given:
                self._waiting[need].append(task)
        self._ready = [task for task in work.tasks if not self._missing[task]]

    def ready(self, kind: Kind) -> list[Task]:
        return sorted((task for task in self._ready if task.kind is kind), key=self._positions.__getitem__)

    def finish(self, task: Task) -> list[Task]:
        """The tasks that were waiting only for this one."""
        self._ready.remove(task)
        freed = []
        for waiter in (waiter for given in task.gives for waiter in self._waiting.pop(given, ())):
            self._missing[waiter] -= 1
            if not self._missing[waiter]:
                freed.append(waiter)
        self._ready += freed
        return freed

    def finish_all(self, kind: Kind, fits: Callable[[Task], bool]) -> list[Task]:
        """Finish the ready tasks that fit, and those that become ready meanwhile."""
        taken = list(filter(fits, self.ready(kind)))
        for task in taken:
            taken += (freed for freed in self.finish(task) if freed.kind is kind and fits(freed))
        return taken


def stages_of(work: Work) -> list[Stage]:
    agenda, stages = _Agenda(work), list[Stage]()
    # The sizes that are known before any kernel runs are as good as the input dims.
    early = agenda.finish_all(Kind.HOST, lambda task: True)
    settled = work.known.union(*(task.node.binds for task in early))
    stages += (Stage(Kind.HOST, [task]) for task in early)
    while ready := next(filter(None, map(agenda.ready, Kind)), None):
        if (kind := ready[0].kind) is Kind.DEVICE:
            _append_segment(stages, _segment(agenda, ready, settled))
        else:
            stages.append(Stage(kind, ready if kind is Kind.WAIT else ready[:1]))
            for task in stages[-1].tasks:
                agenda.finish(task)
    return stages


def _segment(agenda: _Agenda, ready: list[Task], settled: frozenset[Symbol]) -> Stage:
    sizes = min((task.sizes - settled for task in ready), key=bool)
    return Stage(
        Kind.DEVICE, agenda.finish_all(Kind.DEVICE, lambda task: task.sizes - settled == sizes), sizes
    )


def _append_segment(stages: list[Stage], new: Stage) -> None:
    if stages and (last := stages[-1]).kind is Kind.DEVICE:
        for small, large in ((new, last), (last, new)):
            if small.sizes == large.sizes or (small.sizes < large.sizes and len(small.tasks) <= _FEW):
                stages[-1] = Stage(Kind.DEVICE, last.tasks + new.tasks, large.sizes)
                return
    stages.append(new)
