"""The body of a column reduction."""

from ...lowering.ir import Expr, Term
from ...lowering.schedules.columns import ColumnSchedule
from .batch import Batch, Place
from .bodies import Body, emit_body
from .reductions import ReductionEmitter
from .scope import Scope
from .spelling import computed_type


@emit_body.register
def _columns(schedule: ColumnSchedule, scope: Scope) -> Body:
    return ColumnEmitter(scope, schedule).body("columns")


class ColumnEmitter(ReductionEmitter[ColumnSchedule]):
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
        out.line(f"const Index mine = blockIdx.y * {self.schedule.unroll} * blockDim.y + threadIdx.y;")
        if not self.schedule.resident:
            out.line(f"[[maybe_unused]] const Index step = gridDim.y * {self.schedule.unroll} * blockDim.y;")
        segment = self.schedule.vectorization.segment
        if segment:
            length = self.scope.size(segment)
            out.line(f"const Index per_segment = ({length} + {self.width - 1}) / {self.width};")
            out.line(f"const Index vectors = {columns} / {length} * per_segment;")
        else:
            out.line(f"const Index vectors = ({columns} + {self.width - 1}) / {self.width};")
        # A thread past the last column repeats the first, since its results may serve as indices.
        out.line("const bool live = vector < vectors;")
        out.line("const Index place = live ? vector : 0;")
        if segment:
            out.line(f"const Index number = place % per_segment, start = place / per_segment * {length};")
        self._place = Place("number", "live", segment_start="start") if segment else Place("place", "live")
        self.emit_passes()

    def batch(self, scope: Scope) -> Batch:
        position = self._position()
        others = {self.phases.reduced: f"least<Index>({position}, {self.depth} - 1)"}
        place = self._place._replace(wanted=f"live && {position} < {self.depth}", others=others)
        return self._batch(scope, self.schedule.unroll, place)

    def _position(self) -> str:
        return f"{'mine' if self.schedule.resident else 'next'} + u * blockDim.y"

    def _batch(self, scope: Scope, unroll: int, place: Place) -> Batch:
        return Batch(scope, self.vector_axis, self.schedule.vectorization, unroll, place, self._results)

    def take(self, level: int, batch: Batch, later: list[Expr]) -> None:
        """A lane's state takes that lane of all the vectors at once."""
        out, operands = self.out, self.phases.operands(level)
        columns = {operand: out.fresh("column") for operand in dict.fromkeys(operands)}
        for operand, name in columns.items():
            out.line(f"{computed_type(operand.dtype)} {name}[{self.width}][{batch.unroll}];")
        mask = out.fresh("mask")
        out.line(f"unsigned {mask} = 0;")
        with self.computing(batch, level, later) as lanes:
            out.line(f"{mask} |= unsigned({self._position()} < {self.depth}) << u;")
            for operand, name in columns.items():
                out.line(f"EACH(l, {self.width}) {name}[l][u] = {lanes[operand]}[l];")
        with out.block(f"if ({mask}) EACH(l, {self.width})"):
            for reduction in self.phases.levels[level]:
                taken = ", ".join(f"{columns[operand]}[l]" for operand in reduction.operands)
                out.line(
                    f"take_some<{batch.unroll}>(level{level}[l].{self.members[reduction]}, {mask}, {taken});"
                )

    def merge(self, level: int) -> None:
        self.out.line(f"merge_columns(level{level}, reinterpret_cast<Level{level}*>(shared_memory()));")

    def publish_part(self, level: int) -> None:
        partial = self.parts_of(level, f"vectors * {self.width}")
        state = f"{partial}[(blockIdx.y * vectors + vector) * {self.width} + l]"
        self.out.line(f"if (threadIdx.y == 0 && live) EACH(l, {self.width}) {state} = level{level}[l];")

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
        if self.phases.last_stores:
            with self.sweep(len(self.phases.levels)) as batch:
                batch.store(self.phases.last_stores)
        if self.phases.row_stores:
            with self.out.block("if (mine == 0)"):
                self._batch(self.scope.inner(), 1, self._place).store(self.phases.row_stores)
