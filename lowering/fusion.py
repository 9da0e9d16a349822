"""Merge loops that run over the same points, so that what one stores or loads, the other finds in a register.

One loop, the guest, is rewritten in the axes of the other, the host. That is tried in the few ways in which
their spaces can line up, and kept if every value passes between them at the very point that computed it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..shapes import dims
from . import scalar_rules
from .agenda import Agenda
from .formula import MOST_BUFFERS, Workspace
from .indexing import extent
from .ir import Apply, Axis, Buffer, Index, Load, Reduction, Store, Term, loads_in, rewrite, walk
from .kernel import Nest
from .loops import Loop, Matmul, Work
from .options import may_fuse
from .routines import Routine

_DEEPEST_KERNEL = 160
_MOST_FORKS = MOST_BUFFERS  # Enough to choose among them all.
_MOST_REDUCTIONS = 12

Alignment = dict[Axis, Index]


class Fusion:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._outputs = {output.buffer for output in space.memory.outputs}
        self._readers: Counter[Buffer] = Counter()

    def run(self) -> list[Work]:
        work = self._without_dead_stores(self._space.work)
        self._readers.update(buffer for task in work for buffer in task.reads)
        agenda: Agenda[Work] = Agenda()
        for task in work:
            agenda.tasks.append(task)
            grown: Work | None = task
            while isinstance(grown, Loop):
                grown = self._absorb_partner(agenda, grown)
        return self._without_dead_stores(agenda.tasks)

    def _absorb_partner(self, agenda: Agenda[Work], loop: Loop) -> Work | None:
        for other in agenda.partners(loop):
            if not isinstance(both := self.join(other, loop), str):
                agenda.join(other, loop, both)
                self._readers.subtract([*other.reads, *loop.reads])
                self._readers.update(both.reads)
                return both
        return None

    def join(self, first: Work, second: Work) -> Work | str:
        """One piece of work that does that of both, or the reason why there is none."""
        if not may_fuse(first.nodes | second.nodes):
            return "an op has the option fuse=False"
        if isinstance(first, Matmul) or isinstance(second, Matmul):
            return "cuBLAS runs matrix products by themselves"
        if isinstance(second, Routine):
            return "a hand-written kernel reads its operands in an order of its own"
        return self._merge(first, second) if isinstance(first, Loop) else self._append(first, second)

    def _append(self, routine: Routine, reader: Loop) -> Routine | str:
        *operands, last = routine.nests
        if not routine.takes_readers or reader.reduced or reader.reads.isdisjoint(routine.writes):
            return "a hand-written kernel takes in only elementwise readers of its result, if any"
        axes = tuple(axis for axis in last.axes if axis.size != dims.ONE)
        epilogue = Loop(axes, frozenset(), last.stores, routine.nodes)
        if not reader.reads.isdisjoint(routine.writes - epilogue.writes):
            return "an element is needed at other points than the one that computes it"
        both = self._merge(epilogue, reader)
        if isinstance(both, str):
            return both
        return replace(routine, nests=(*operands, Nest(last.axes, both.stores)), nodes=both.nodes)

    def _merge(self, first: Loop, second: Loop) -> Loop | str:
        shared = second.reads & (first.writes | first.reads)
        if not shared:
            return "they share no data"
        if len(first.reads | first.writes | second.reads | second.writes) > MOST_BUFFERS:
            return "one kernel cannot take so many tensors"
        host, guest = (second, first) if second.reduced and not first.reduced else (first, second)
        reason = (
            "they reduce different axes" if guest.reduced else "they run over different numbers of points"
        )
        for alignment in self._alignments(host, guest, shared):
            moved = tuple(self._space.indexing.substitute(guest.stores, alignment))
            before, after = (moved, second.stores) if guest is first else (first.stores, moved)
            forwarded = forward(before, after)
            if forwarded is None:
                reason = "an element is needed at other points than the one that computes it"
            elif first.writes.isdisjoint(second.reads) and not shares_full_load(host, before, after):
                reason = "together they would move no fewer bytes"
            else:
                both = replace(host, stores=(*before, *forwarded), nodes=first.nodes | second.nodes)
                if not (reason := self._drawback(both, second)):
                    return both
        return reason

    def _alignments(self, host: Loop, guest: Loop, shared: frozenset[Buffer]) -> Iterator[Alignment]:
        """Ways to line the spaces up: as they are written, or as a shared buffer lies in memory."""
        choices: list[list[tuple[Sequence[Axis], Sequence[Axis]]]]
        if guest.reduced:
            choices = [[(guest.rows, host.rows), (guest.columns, host.columns)]]
        else:
            choices = [[(guest.axes, axes)] for axes in dict.fromkeys([host.axes, host.rows])]
        indexing = self._space.indexing
        for groups in choices:
            if not all(indexing.equal(extent(ours), extent(theirs)) for ours, theirs in groups):
                continue
            tried = []
            for buffer in (None, *sorted(shared, key=lambda buffer: -buffer.number)[:4]):
                guest_key, host_key = self._stride_in(guest, buffer), self._stride_in(host, buffer)
                ordered = [(sorted(a, key=guest_key), sorted(b, key=host_key)) for a, b in groups]
                if ordered not in tried:
                    tried.append(ordered)
                    yield {axis: index for a, b in ordered for axis, index in indexing.reshape(a, b).items()}

    def _stride_in(self, loop: Loop, buffer: Buffer | None) -> Callable[[Axis], int]:
        """A key that sorts axes from the outermost in `buffer` to the innermost."""
        offset = next((access.offset for access in loop.accesses if access.buffer is buffer), None)
        return lambda axis: -self._space.case.typical(offset.coefficient(axis)) if offset else 0

    def _drawback(self, both: Loop, second: Loop) -> str:
        reductions = sum(isinstance(term, Reduction) for term in walk(both.stores))
        is_unwieldy = any(store.depth > _DEEPEST_KERNEL or store.forks > _MOST_FORKS for store in both.stores)
        if is_unwieldy or reductions > _MOST_REDUCTIONS:
            return "the kernel would be too large"
        innermost = {
            variable
            for store in both.stores
            if store.offset.axes == set(both.axes)
            and (
                store.buffer in self._outputs or self._readers[store.buffer] > (store.buffer in second.reads)
            )
            for variable, stride in store.offset.terms
            if stride == dims.ONE
        }
        return "their results lie in memory in different orders" if len(innermost) > 1 else ""

    def _without_dead_stores(self, work: Sequence[Work]) -> list[Work]:
        needed, kept = set(self._outputs), []
        for task in reversed(work):
            if needed.isdisjoint(task.writes):
                continue
            if isinstance(task, Loop):
                task = replace(task, stores=tuple(store for store in task.stores if store.buffer in needed))
            elif isinstance(task, Routine) and task.takes_readers:
                *operands, (axes, stores) = task.nests
                live = tuple(store for store in stores if store.buffer in needed)
                task = replace(task, nests=(*operands, Nest(axes, live)))
            needed |= task.reads
            kept.append(task)
        return kept[::-1]


def forward(stores: Iterable[Store], readers: Iterable[Term]) -> list[Any] | None:
    """`readers` with the values of `stores` in place of their loads; None if one loads another point's."""
    readers, written = list(readers), {store.buffer: store for store in stores}
    if any(
        load.buffer in written and load.offset is not written[load.buffer].offset
        for load in loads_in(readers)
    ):
        return None

    def rule(term: Term) -> Term:
        # A value in a register has not been rounded as the loaded one was; ops that can tell need that back.
        match term:
            case Load() if term.buffer in written:
                return written[term.buffer].value
            case Apply() if term.op != "cast" or term.dtype != term.operands[0].dtype:
                return scalar_rules.apply(term.op, term.dtype, *term.operands)
            case Reduction(kind="argmax" | "argmin"):
                return term.with_children(tuple(map(scalar_rules.rounded, term.operands)))
        return term

    return rewrite(readers, rule)


def shares_full_load(loop: Loop, ours: Iterable[Term], theirs: Iterable[Term]) -> bool:
    return any(load.axes == set(loop.axes) for load in set(loads_in(ours)) & set(loads_in(theirs)))
