"""Code for the vectors that a thread has in hand at one time. All are loaded before any is used."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ...lowering.ir import Apply, Axis, Expr, Store, Term, walk
from ...lowering.lanes import Fetch, Lanes
from ...lowering.schedules.vectors import Vectorization
from .scope import Scope
from .spelling import computed_type
from .vector import Vector


class Place(NamedTuple):
    """Where vector `u` of a thread lies, in C++."""

    number: str
    """Among the vectors of the axis."""
    wanted: str = "true"
    peel: str = "0"
    others: Mapping[Axis, str] = {}
    """The other axes that change with `u`. Each must be in range, even if the vector is not wanted."""


class Batch:
    def __init__(self, scope: Scope, axis: Axis, how: Vectorization, unroll: int, place: Place) -> None:
        self.scope, self.how, self.unroll = scope, how, unroll
        self.arrays: dict[Term, str] = {}
        """What has been computed, as ``[unroll][width]``."""
        self.results: dict[Term, str] = {}
        self._out, self._lanes, self._place = scope.out, Lanes(axis), place
        self.moving = {axis, *place.others}

    @contextmanager
    def each(self) -> Iterator[Vector]:
        """A loop over `u`, in which the vector is `v`."""
        axis, (number, wanted, peel, others) = self._lanes.axis, self._place
        with self._out.block(f"EACH(u, {self.unroll})"):
            form = f"{self.how.width}, {str(self.how.ragged).lower()}, Index"
            size = self.scope.size(axis.size)
            self._out.line(
                f"[[maybe_unused]] const auto v = span<{form}>({number}, {size}, {peel}, {wanted});"
            )
            names: dict[Term, str] = {axis: "v.at", **{other: f"({text})" for other, text in others.items()}}
            yield Vector(self.scope.inner(names), "v", self._lanes, self.how, self.results)

    def declare(self, term: Expr, stem: str) -> str:
        name = self.arrays[term] = self._out.fresh(stem)
        self._out.line(f"{computed_type(term.dtype)} {name}[{self.unroll}][{self.how.width}] = {{}};")
        return name

    def fetch(self, sources: Sequence[Expr]) -> None:
        sources = [source for source in sources if source not in self.arrays]
        if not sources:
            return
        self.scope.hoist(sources, self.moving)
        targets = {source: self.declare(source, "x") + "[u]" for source in sources}
        with self.each() as vector:
            for source, target in targets.items():
                vector.fetch(source, target)
        fragile = [
            s for s in sources if self._lanes.fetch(s) is not Fetch.SCATTERED and self._lanes.breaks(s)
        ]
        if fragile and not self.how.steady:
            with self.each() as vector:
                for source in fragile:
                    with self._out.block(f"if (!{vector.steadiness(source)})"):
                        vector.fetch_by_lane(source, targets[source])

    def evaluate(self, roots: Sequence[Expr], later: Collection[Expr] = ()) -> list[str]:
        """An array for each of `roots`. What the `later` roots will need of the steps between is kept too."""
        self.fetch(self._lanes.sources(roots, self.arrays))
        steps = set(walk(roots, enter=lambda term: isinstance(term, Apply) and term not in self.arrays))
        shared = [
            term
            for term in walk(later, enter=lambda term: isinstance(term, Apply) and term not in steps)
            if term in steps and isinstance(term, Apply) and self._lanes.axis in term.axes
        ]
        wanted = [term for term in dict.fromkeys([*roots, *shared]) if term not in self.arrays]
        if wanted:
            known = {term: f"{name}[u]" for term, name in self.arrays.items()}
            self.scope.hoist(wanted, self.moving)
            targets = {term: self.declare(term, "y") + "[u]" for term in wanted}
            with self.each() as vector:
                vector.scope.hoist(wanted, [self._lanes.axis])
                vector.compute(targets, known)
        return [self.arrays[root] for root in roots]

    def store(self, stores: Sequence[Store], later: Collection[Expr] = ()) -> None:
        if not stores:
            return
        arrays = self.evaluate([store.value for store in stores], later)
        self.scope.hoist([store.offset for store in stores], self.moving)
        with self.each() as vector:
            for store, array in zip(stores, arrays, strict=True):
                vector.store(store, f"{array}[u]", aligned=store not in self.how.unaligned)
