"""Code for one vector: getting its sources into lanes, computing on them, and storing them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ...lowering.ir import Axis, Branch, Expr, Index, Load, Position, Store, Term, loads_in
from ...lowering.lanes import Fetch, Lanes
from ...lowering.schedules.vectors import Vectorization
from .scope import Scope
from .spelling import buffer_name, computed_type, stored_type

_MOST_UNROLLED_LOADS = 4


@dataclass(frozen=True)
class Vector:
    scope: Scope
    """Has the axis at the vector's first position."""
    span: str
    lanes: Lanes
    how: Vectorization
    results: Mapping[Term, str]
    """Finished reductions that differ by lane, as expressions of `l`."""

    def declare(self, term: Expr, stem: str) -> str:
        name = self.scope.out.fresh(stem)
        self.scope.out.line(f"{computed_type(term.dtype)} {name}[{self.how.width}] = {{}};")
        return name

    def fetch(self, source: Expr, target: str) -> None:
        """Fill the array `target`, as if the vector were steady. Nothing waits for a load."""
        out, fetch = self.scope.out, self.lanes.fetch(source)
        if fetch is Fetch.SCATTERED:
            self._fetch_by_lane(source, target)
        elif fetch is Fetch.UNIFORM:
            out.line(f"EACH(l, {self.how.width}) {target}[l] = {self.scope.value(source)};")
        else:
            steady = self.steadiness(source)
            safe = replace(self, span=f"{self.span}.readable({steady})") if steady else self
            if fetch is Fetch.CONTIGUOUS:
                safe._load(source, target)
            elif fetch is Fetch.GENERATED:
                safe._generate(source, target)
            else:
                assert isinstance(source, Branch)
                safe._branch(source, target)

    def may_break(self, source: Expr) -> bool:
        return not self.how.steady and bool(self.lanes.breaks(source))

    def mend(self, fetched: Mapping[Expr, str]) -> None:
        """Fetch again, lane by lane, the sources for which the vector turns out not to be steady."""
        for source, target in fetched.items():
            if self.may_break(source):
                with self.scope.out.block(f"if (!{self.steadiness(source)})"):
                    self._fetch_by_lane(source, target)

    def _fetch_by_lane(self, source: Expr, target: str) -> None:
        rolled = len(loads_in([source])) > _MOST_UNROLLED_LOADS
        # A lane beyond the axis repeats its neighbour's load, which is cheaper than a branch. But its results
        # are of no real column, and must not become an index.
        skips = self.how.ragged and self.results and source.level
        header = f"{'EACH_ROLLED' if rolled else 'EACH'}(l, {self.how.width})"
        with self.scope.out.block(header + (f" if ({self.span}.has(l))" if skips else "")):
            position = self.scope.out.define("Index", "i", f"{self.span}.nearest(l)")
            value = self.scope.inner({self.lanes.axis: position, **self.results}).value(source)
            self.scope.out.line(f"set_lane({target}, l, {value});" if rolled else f"{target}[l] = {value};")

    def steadiness(self, root: Term) -> str:
        """A bool for whether `root` has no break in this vector; nothing if that is certain."""
        breaks = [] if self.how.steady else self.lanes.breaks(root)
        if not breaks:
            return ""
        ends = self.scope, self.scope.inner({self.lanes.axis: f"{self.span}.end()"})
        tests = [
            " == ".join(
                f"({end.is_below(found)})" if isinstance(found, Index) else end.value(found) for end in ends
            )
            for found in breaks
        ]
        return self.scope.out.define("bool", "steady", " && ".join(tests))

    def compute(self, targets: Mapping[Expr, str], arrays: Mapping[Term, str]) -> None:
        """Fill the arrays `targets`, given `arrays` for all their sources."""
        self.scope.hoist(targets, [self.lanes.axis])
        with self._each_lane(arrays) as lane:
            for term, target in targets.items():
                self.scope.out.line(f"{target}[l] = {lane.value(term)};")

    def store(self, store: Store, values: str, address: str = "") -> None:
        """A contiguous store may go to another `address`, of the same alignment."""
        out, aligned = self.scope.out, store not in self.how.unaligned
        header = f"if ({self.span}.live)"
        if self.lanes.is_contiguous(store.offset):
            steady = self.steadiness(store.offset)
            address = address or _address(store, self.scope)
            statement = f"store<{str(aligned).lower()}>({address}, {values}, {self.span});"
            out.line(f"if ({steady}) {statement}" if steady else statement)
            if not steady:
                return
            header = f"else {header}"
        with out.block(header), self._each_lane({}, f" if ({self.span}.has(l))") as lane:
            lane.store(store, f"{values}[l]")

    @contextmanager
    def _each_lane(self, arrays: Mapping[Term, str], condition: str = "") -> Iterator[Scope]:
        names = {term: f"{array}[l]" for term, array in arrays.items()}
        with self.scope.out.block(f"EACH(l, {self.how.width}){condition}"):
            yield self.scope.inner({self.lanes.axis: f"{self.span}.position(l)", **self.results, **names})

    def _load(self, source: Expr, target: str) -> None:
        aligned = self.how.unaligned.isdisjoint(self.lanes.vector_loads(source))
        if isinstance(source, Load):
            address = _address(source, self.scope)
        else:  # Choosing an address, and not a load, keeps a warp together and all its loads in flight.
            pointer, index = self.scope.out.fresh("p"), self.scope.out.fresh("i")
            self.scope.out.line(f"const {stored_type(source.dtype)}* {pointer};")
            self.scope.out.line(f"Index {index};")
            _choose_address(source, self.scope, pointer, index)
            address = f"{pointer}, {index}"
        self.scope.out.line(f"{'load' if aligned else 'load_shifted'}({target}, {address}, {self.span});")

    def _generate(self, source: Expr, target: str) -> None:
        *key, place = source.children
        assert isinstance(place, Position)
        arguments = [
            target,
            *map(self.scope.value, key),
            f"Index({self.scope.index(place.index)})",
            self.span,
        ]
        self.scope.out.line(f"philox({', '.join(arguments)});")

    def _branch(self, branch: Branch, target: str) -> None:
        out, test = self.scope.out, self.scope.is_below(branch.test)
        for header, side in ((f"if ({test})", branch.below), ("else", branch.otherwise)):
            with out.block(header):
                # The span has been cut short already if there is a break anywhere within.
                inner = replace(self, scope=self.scope.inner(), how=replace(self.how, steady=True))
                arrays: dict[Term, str] = {}
                for source in self.lanes.sources([side]):
                    arrays[source] = target if source is side else inner.declare(source, "x")
                    inner.fetch(source, arrays[source])
                if side not in arrays:
                    inner.compute({side: target}, arrays)


def peel_of(scope: Scope, axis: Axis, how: Vectorization) -> str:
    """How many lanes of the first vector along `axis` lie before its start."""
    if not how.anchor:
        return "0"
    offset = how.anchor.offset
    start = Index.of([(x, step) for x, step in offset.terms if axis not in x.axes], offset.constant)
    return f"phase<{how.width}>({buffer_name(how.anchor.buffer)} + offset({scope.index(start)}))"


def _address(access: Load | Store, scope: Scope) -> str:
    return f"{buffer_name(access.buffer)}, {scope.index(access.offset)}"


def _choose_address(source: Expr, scope: Scope, pointer: str, index: str) -> None:
    if isinstance(source, Load):
        scope.out.line(f"{pointer} = {buffer_name(source.buffer)}, {index} = {scope.index(source.offset)};")
        return
    assert isinstance(source, Branch)
    for header, side in ((f"if ({scope.is_below(source.test)})", source.below), ("else", source.otherwise)):
        with scope.out.block(header):
            _choose_address(side, scope.inner(), pointer, index)
