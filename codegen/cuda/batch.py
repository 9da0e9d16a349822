"""Code for the vectors that a thread has in hand at one time. All are loaded before any is used."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from ...lowering.ir import Apply, Axis, Expr, Store, Term, walk
from ...lowering.lanes import Lanes
from ...lowering.online import bare
from ...lowering.schedules.vectors import Vectorization
from .scope import Scope
from .spelling import computed_type
from .vector import Vector


class Place(NamedTuple):
    """Where vector `u` of a thread lies, in C++."""

    number: str
    """Among the vectors of the axis, or of its segment."""
    wanted: str = "true"
    peel: str = "0"
    segment_start: str = "0"
    others: Mapping[Axis, str] = {}
    """The other axes that change with `u`. Each must be in range, even if the vector is not wanted."""


@dataclass
class Batch:
    scope: Scope
    axis: Axis
    how: Vectorization
    unroll: int
    place: Place
    results: Mapping[Term, str] = field(default_factory=dict)
    arrays: dict[Term, str] = field(default_factory=dict)
    """What is held for all vectors, as ``[unroll][width]``."""

    def __post_init__(self) -> None:
        self._out, self._lanes = self.scope.out, Lanes(self.axis)
        self._moving = {self.axis, *self.place.others}

    @contextmanager
    def each(self, condition: str = "") -> Iterator[Vector]:
        """A loop over `u`, in which the vector is `v`."""
        out, place = self._out, self.place
        form = f"{self.how.width}, {str(self.how.ragged).lower()}, Index"
        size = self.scope.size(self.how.segment or self.axis.size)
        span = f"span<{form}>({place.number}, {size}, {place.peel}, {place.wanted})"
        span += f".after({place.segment_start})" if self.how.segment else ""
        names: dict[Term, str] = {self.axis: "v.at", **{a: f"({text})" for a, text in place.others.items()}}
        with out.block(f"EACH(u, {self.unroll})"):
            out.line(f"[[maybe_unused]] const auto v = {span};")
            with out.block(f"if ({condition})") if condition else nullcontext():
                yield Vector(self.scope.inner(names), "v", self._lanes, self.how, self.results)

    def declare(self, term: Expr, stem: str) -> str:
        name = self.arrays[term] = self._out.fresh(stem)
        self._out.line(f"{computed_type(term.dtype)} {name}[{self.unroll}][{self.how.width}] = {{}};")
        return name

    def fetch(self, sources: Sequence[Expr]) -> None:
        sources = [source for source in sources if source not in self.arrays]
        if not sources:
            return
        self.scope.hoist(sources, self._moving)
        targets = {source: self.declare(source, "x") + "[u]" for source in sources}
        with self.each() as vector:
            for source, target in targets.items():
                vector.fetch(source, target)
        if any(map(vector.may_break, sources)):
            with self.each() as vector:
                vector.mend(targets)

    @contextmanager
    def computing(
        self,
        roots: Sequence[Expr],
        later: Collection[Expr] = (),
        condition: str = "",
        can_wait: Callable[[Expr], bool] = lambda source: False,
    ) -> Iterator[tuple[Vector, list[str]]]:
        """A loop over the vectors, with the lanes of `roots`. The steps that `later` roots need are kept.

        A source that `can_wait` is so near at hand that it is loaded just before its use, to save registers.
        """
        sources = self._lanes.sources(roots, self.arrays)
        self.fetch([source for source in sources if not can_wait(source)])
        self.scope.hoist(roots, self._moving)
        known = {term: f"{name}[u]" for term, name in self.arrays.items()}
        shared = dict.fromkeys(map(bare, self._shared_steps(roots, later)))
        kept = [term for term in shared if term not in self.arrays]
        targets = {term: self.declare(term, "y") + "[u]" for term in kept}
        with self.each(condition) as vector:
            waiting = {s: targets.pop(s, "") or vector.declare(s, "x") for s in sources if s not in known}
            for source, target in waiting.items():
                vector.fetch(source, target)
            vector.mend(waiting)
            known.update(waiting.items())
            for term in map(bare, roots):
                if term not in known and term not in targets:
                    targets[term] = vector.declare(term, "y")
            if targets:
                vector.compute(targets, known)
            yield vector, [known.get(term) or targets[term] for term in map(bare, roots)]

    def store(self, stores: Sequence[Store]) -> None:
        with self.computing([store.value for store in stores]) as (vector, values):
            for store, lanes in zip(stores, values, strict=True):
                vector.store(store, lanes)

    def _shared_steps(self, roots: Sequence[Expr], later: Collection[Expr]) -> list[Apply]:
        steps = set(walk(roots, enter=lambda term: isinstance(term, Apply) and term not in self.arrays))
        needed = walk(later, enter=lambda term: isinstance(term, Apply) and term not in steps)
        return [
            term for term in needed if term in steps and isinstance(term, Apply) and self.axis in term.axes
        ]
