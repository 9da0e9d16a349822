"""The body of a column reduction."""

from ...lowering.ir import Term
from ...lowering.schedules.columns import ColumnSchedule
from ...lowering.schedules.reductions import Sharing
from .batch import Batch, Place
from .reductions import ReductionEmitter
from .scope import Scope


def emit_columns(scope: Scope, schedule: ColumnSchedule) -> list[str]:
    ColumnEmitter(scope, schedule).emit()
    return ["parts"] if schedule.sharing is Sharing.SPLIT else []


class ColumnEmitter(ReductionEmitter):
    def __init__(self, scope: Scope, schedule: ColumnSchedule) -> None:
        super().__init__(scope, schedule)
        self.vector_axis = self.phases.kept
        self.width = schedule.vectorization.width
        self.state_extent = f"[{self.width}]"
        self.depth = scope.size(self.phases.reduced.size)
        self._results: dict[Term, str] = {}

    def emit(self) -> None:
        out, columns = self.out, self.scope.size(self.vector_axis.size)
        out.line("const Index vector = Index(blockIdx.x) * blockDim.x + threadIdx.x;")
        out.line(
            f"const Index stride = {self.schedule.unroll} * blockDim.y, mine = blockIdx.y * stride + threadIdx.y;"
        )
        if self.schedule.sharing is Sharing.SPLIT:
            out.line(f"const Index vectors = ({columns} + {self.width - 1}) / {self.width};")
            out.line("const Index place = vector < vectors ? vector : 0;")
        self.emit_passes()

    def loop_header(self) -> str:
        return f"for (Index next = mine; next < {self.depth}; next += gridDim.y * stride)"

    def batch(self, scope: Scope) -> Batch:
        position = self._position()
        others = {self.phases.reduced: f"least<Index>({position}, {self.depth} - 1)"}
        return self._batch(
            scope, self.schedule.unroll, Place("vector", f"{position} < {self.depth}", others=others)
        )

    def _position(self) -> str:
        return f"{'mine' if self.schedule.resident else 'next'} + u * blockDim.y"

    def _batch(self, scope: Scope, unroll: int, place: Place) -> Batch:
        batch = Batch(scope, self.vector_axis, self.schedule.vectorization, unroll, place)
        batch.results = self._results
        return batch

    def take(self, level: int, batch: Batch) -> None:
        mask = self.out.fresh("mask")
        self.out.line(f"unsigned {mask} = 0;")
        self.out.line(f"EACH(u, {batch.unroll}) {mask} |= unsigned({self._position()} < {self.depth}) << u;")
        with self.out.block(f"if ({mask}) EACH(l, {self.width})"):
            for reduction in self.phases.levels[level]:
                operands = ", ".join(
                    f"column({batch.arrays[operand]}, l).at" for operand in reduction.operands
                )
                self.out.line(f"level{level}[l].{self.members[reduction]}.take({operands}, {mask});")

    def merge(self, level: int) -> None:
        self.out.line(f"merge_columns(level{level}, reinterpret_cast<Level{level}*>(shared_memory()));")

    def publish_part(self, level: int) -> None:
        partial = self.parts_of(level, f"vectors * {self.width}")
        state = f"{partial}[(blockIdx.y * vectors + vector) * {self.width} + l]"
        self.out.line(
            f"if (threadIdx.y == 0 && vector < vectors) EACH(l, {self.width}) {state} = level{level}[l];"
        )

    def gather_parts(self, level: int) -> None:
        partial = self.parts_of(level, f"vectors * {self.width}")
        with self.out.block("for (Index k = threadIdx.y; k < parts; k += blockDim.y)"):
            state = f"{partial}[(k * vectors + place) * {self.width} + l]"
            self.out.line(f"EACH(l, {self.width}) level{level}[l].merge({state});")

    def name_results(self, fields: dict[Term, str], state: str) -> None:
        for result, field in fields.items():
            if self.vector_axis in result.axes:
                self._results[result] = f"{state}[l]{field}"
            else:
                self.scope.names[result] = f"{state}[0]{field}"

    def emit_stores(self) -> None:
        self.out.comment("The results.")
        if self.phases.full_stores:
            with self.sweep() as batch:
                batch.store(self.phases.full_stores)
        if self.phases.row_stores:
            with self.out.block("if (mine == 0)"):
                self._batch(self.scope.inner(), 1, Place("vector")).store(self.phases.row_stores)
