"""The body of a scan."""

from ....lowering.ordered.nests import value_of
from ....lowering.ordered.scan import MOST_COLUMN_THREADS, MOST_ROW_THREADS, ScanSchedule, Stage
from ..bodies import Body, emit_body
from ..scope import Scope
from ..spelling import computed_type
from ..vector import peel_of
from ..vector_functions import define_reader, define_writer

_STATES = {"cumsum": "Sum", "cumprod": "Prod", "logcumsumexp": "ordered::LogSum"}


@emit_body.register
def _scan(schedule: ScanSchedule, scope: Scope) -> Body:
    (read, write), how = schedule.kernel.nests, schedule.vectorization
    define_reader(scope, "read", read, how)
    define_writer(scope, "write", write, how)
    is_split = schedule.stage is not Stage.WHOLE
    state = f"{_STATES[schedule.op]}<{computed_type(value_of(read).dtype)}>"
    options = f"{state}, ordered::Stage::{schedule.stage.name}, {how.width}, {schedule.unroll}"
    sizes = ", ".join(scope.size(axis.size) for axis in read.axes)
    arguments = f"{sizes}, part, {'scratch' if is_split else 'nullptr'}"
    if schedule.is_rows:
        _define_peel(scope, schedule)
        ragged = str(how.ragged).lower()
        scope.out.line(f"ordered::scan_rows<{options}, {ragged}>({arguments}, peel, read, write);")
    else:
        scope.out.line(f"ordered::scan_columns<{options}>({arguments}, read, write);")
    bounds = MOST_ROW_THREADS if schedule.is_rows else MOST_COLUMN_THREADS
    return Body("scan", str(bounds), ("part",), is_split, ("scan.cuh",))


def _define_peel(scope: Scope, schedule: ScanSchedule) -> None:
    rows, columns = schedule.kernel.nests[0].axes
    with scope.out.block("const auto peel = [&](Index row) -> Index", ";"):
        scope.out.line(f"return {peel_of(scope.inner({rows: 'row'}), columns, schedule.vectorization)};")
