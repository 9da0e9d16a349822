"""The bodies of a scatter."""

from ....lowering.ordered.nests import value_of
from ....lowering.ordered.scatter_schedules import THREADS, ScatterSchedule, Stage
from ..bodies import Body, define_function, emit_body
from ..scope import Scope
from ..spelling import computed_type
from ..vector_functions import define_reader, define_writer

_STATES = {None: "ordered::Latest", "add": "Sum", "mul": "Prod", "max": "Max", "min": "Min"}
_CALLS = {
    Stage.DISTINCT: ("scatter_distinct(job)", ()),
    Stage.WINNERS: ("scatter_winners(job, scratch)", ()),
    Stage.FETCH: ("fetch_winners(job, scratch, rows)", ("rows",)),
    Stage.GROUPS: ("total_groups(job, order, scratch, level)", ("level",)),
    Stage.SORTED: ("scatter_sorted(job, order, scratch, levels)", ("levels",)),
}


@emit_body.register
def _scatter(schedule: ScatterSchedule, scope: Scope) -> Body:
    out, (updates, old, *indices, store), how = scope.out, schedule.kernel.nests, schedule.vectorization
    count, width = (scope.size(axis.size) for axis in updates.axes)
    for name, nest in zip(("target", "order"), indices, strict=False):
        define_function(scope, name, nest)
    if schedule.stage is Stage.CLAIM:
        out.line(f"ordered::claim_rows({count}, target, scratch, first, end, cleared);")
        return Body("scatter", str(THREADS), ("first", "end", "cleared"), True, ("scatter.cuh",))
    define_reader(scope, "update", updates, how)
    define_reader(scope, "old", old, how)
    define_writer(scope, "write", store, how)
    options = (
        f"{_STATES[schedule.combine]}<{computed_type(value_of(old).dtype)}>, {how.width}, {schedule.unroll}"
    )
    out.line(
        f"const auto job = ordered::scatter_job<{options}>({count}, {width}, target, update, old, write);"
    )
    call, scalars = _CALLS[schedule.stage]
    out.line(f"ordered::{call};")
    return Body("scatter", str(THREADS), scalars, schedule.stage is not Stage.DISTINCT, ("scatter.cuh",))
