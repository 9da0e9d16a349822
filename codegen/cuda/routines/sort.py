"""The bodies of sorts and selections."""

from ....lowering.ordered.nests import value_of
from ....lowering.ordered.sort import MOST_THREADS, SortSchedule, Stage
from ..bodies import Body, define_function, emit_body
from ..scope import Scope

# The template's name, the scalars that it takes, and whether it takes scratch.
_STAGES = {
    Stage.SORT: ("sort_rows", (), False),
    Stage.SORT_TILES: ("sort_tiles", (), True),
    Stage.MERGE: ("merge_runs", ("run", "turn"), True),
    Stage.PICK: ("pick<{held}>", (), False),
    Stage.SELECT: ("select_in_row", (), False),
    Stage.SELECT_PARTS: ("select_in_parts", ("parts",), True),
    Stage.SELECT_AMONG_PARTS: ("select_among_parts", ("parts",), True),
}


@emit_body.register
def _sort(schedule: SortSchedule, scope: Scope) -> Body:
    out, (read, write) = scope.out, schedule.kernel.nests
    define_function(scope, "read", read)
    define_function(scope, "write", write, given=1)
    key = "uint64" if value_of(read).dtype.itemsize == 8 else "uint32"
    with out.block("const auto key = [&](Index row, Index place)", ";"):
        out.line(f"return {'~' * schedule.descending}ordered::sort_key<{key}>(read(row, place));")
    sizes = ", ".join(scope.size(axis.size) for axis in (*read.axes, write.axes[1]))
    out.line(f"const auto job = ordered::sort_job<Index>({sizes}, key, write);")
    template, scalars, has_scratch = _STAGES[schedule.stage]
    arguments = ", ".join(["job", *["scratch"] * has_scratch, *scalars])
    out.line(f"ordered::{template.format(held=schedule.held)}({arguments});")
    return Body("sort", str(MOST_THREADS), scalars, has_scratch, ("sort.cuh", "top_k.cuh"))
