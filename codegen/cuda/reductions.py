"""The passes of a reduction, whichever way its threads lie."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ...lowering.ir import Axis, Expr, Reduction, Result, Term, walk
from ...lowering.lanes import Lanes
from ...lowering.phases import Phases
from ...lowering.schedules.reductions import ReductionSchedule, Sharing
from .batch import Batch
from .bodies import Body
from .scope import Scope
from .spelling import computed_type

_STATES = {
    "sum": "Sum<{}>",
    "prod": "Prod<{}>",
    "max": "Max<{}>",
    "min": "Min<{}>",
    "argmax": "ArgMax<{}, Index>",
    "argmin": "ArgMin<{}, Index>",
    "exponentials": "Exponentials<{}>",
    "moments": "Moments<{}>",
}
_METHODS = {"position": "position()", "shift": "shift()"}


S = TypeVar("S", bound=ReductionSchedule)


class ReductionEmitter(ABC, Generic[S]):
    """Level `k` has a struct `Level{k}` of all its states, so that they cross between threads together."""

    vector_axis: Axis
    state_extent: str
    """What follows the name in the declaration of a thread's states."""

    def __init__(self, scope: Scope, schedule: S) -> None:
        self.scope, self.out, self.schedule = scope, scope.out, schedule
        self.phases = Phases(schedule.nest, not schedule.resident)
        self.members = {r: f"{r.kind}{k}" for level in self.phases.levels for k, r in enumerate(level)}
        self._held: Batch | None = None

    def body(self, family: str) -> Body:
        self.emit()
        schedule = self.schedule
        scalars = ("rounds",) * (not schedule.resident) + ("parts",) * (schedule.stage is not None)
        # Told that one block is enough, the assembler does not spill a held row to make room for a second.
        bounds = f"{schedule.most_threads}{', 1' * schedule.resident}"
        return Body(family, bounds, scalars, has_scratch=schedule.sharing is Sharing.SPLIT)

    def emit_passes(self) -> None:
        phases, stage = self.phases, self.schedule.stage
        if self.schedule.resident:
            self._held = self._hold()
        for level, reductions in enumerate(phases.levels):
            self._declare(level, reductions)
            if stage is not None and level < stage:
                self.gather_parts(level)
            else:
                with self.sweep(level) as batch:
                    self.take(level, batch, phases.swept(level + 1) if self.schedule.resident else [])
            self.merge(level)
            if level == stage:
                self.publish_part(level)
                return
            self.name_results(self._fields(reductions), f"level{level}")
        self.emit_stores()

    @contextmanager
    def sweep(self, number: int) -> Iterator[Batch]:
        """One pass over this thread's share of the reduced axis."""
        if self._held:
            yield self._held
            return
        # Every other pass runs backwards, and so starts with what the caches still have.
        header = "Index k = rounds; k-- > 0;" if number % 2 else "Index k = 0; k < rounds; ++k"
        with self.out.block(f"for ({header})"):
            self.out.line("const Index next = mine + k * step;")
            yield self.stream(self.batch(self.scope.inner()), number)

    @contextmanager
    def computing(self, batch: Batch, level: int, later: list[Expr]) -> Iterator[dict[Expr, str]]:
        """A loop over the vectors that does a pass's stores, and gives the lanes of its operands."""
        roots = self.phases.computed(level)
        with batch.computing(roots, later) as (vector, values):
            lanes = dict(zip(roots, values, strict=True))
            for store in self.phases.early_stores(level):
                vector.store(store, lanes[store.value])
            yield lanes

    def stream(self, batch: Batch, number: int) -> Batch:
        return batch

    def preload(self, batch: Batch) -> None:
        """Give a resident `batch` the sources that it should not fetch by itself."""

    def _hold(self) -> Batch:
        """Start every load from main memory at once. What many rows share can wait, since it is cached."""
        batch, phases = self.batch(self.scope), self.phases
        self.preload(batch)
        sources = Lanes(self.vector_axis).sources(phases.swept())
        batch.fetch([source for source in sources if not source.level and phases.is_fresh(source)])
        return batch

    def _fields(self, reductions: list[Reduction]) -> dict[Term, str]:
        """How to get each result of `reductions` from their level's struct."""
        return {
            term: f".{self.members[term.reduction]}.{_METHODS.get(term.field, term.field)}"
            for term in walk(self.phases.nest.stores)
            if isinstance(term, Result) and term.reduction in reductions
        }

    def _declare(self, level: int, reductions: list[Reduction]) -> None:
        self.out.comment(f"Level {level}: {', '.join(reduction.kind for reduction in reductions)}.")
        with self.out.block(f"struct Level{level}", end=";"):
            for reduction in reductions:
                state = _STATES[reduction.kind].format(computed_type(reduction.operands[0].dtype))
                self.out.line(f"{state} {self.members[reduction]};")
            merges = " ".join(f"{self.members[r]}.merge(other.{self.members[r]});" for r in reductions)
            self.out.line(f"DEVICE void merge(const Level{level}& other) {{ {merges} }}")
        self.out.line(f"Level{level} level{level}{self.state_extent};")

    def parts_of(self, level: int, states: str) -> str:
        """Where the blocks of a split leave their states; `states` is their number for each part."""
        start = f"scratch + uint64({level * self.phases.state_bytes}) * parts * {states}"
        return self.out.define("auto", "partial", f"reinterpret_cast<Level{level}*>({start})")

    @abstractmethod
    def emit(self) -> None:
        """The whole body: where the thread lies, and then `emit_passes`."""

    @abstractmethod
    def batch(self, scope: Scope) -> Batch:
        """The vectors that the thread has in hand."""

    @abstractmethod
    def take(self, level: int, batch: Batch, later: list[Expr]) -> None:
        """Feed the batch to the level's states, keeping what the `later` values need of the steps."""

    @abstractmethod
    def merge(self, level: int) -> None:
        """Across the threads of a block or a cluster."""

    @abstractmethod
    def publish_part(self, level: int) -> None:
        """Leave this block's states in scratch memory, for the next launch."""

    @abstractmethod
    def gather_parts(self, level: int) -> None:
        """Take this thread's share of what an earlier launch has left there."""

    @abstractmethod
    def name_results(self, fields: dict[Term, str], state: str) -> None:
        """Make the results known to the code that follows."""

    @abstractmethod
    def emit_stores(self) -> None:
        """Those that no earlier pass has done."""
