"""The bodies of sorts and selections."""

from typing import NamedTuple

from ....lowering.ordered.nests import value_of
from ....lowering.ordered.sort_schedules import MOST_THREADS, SortSchedule, Stage
from ..bodies import Body, define_function, emit_body
from ..scope import Scope
from ..spelling import stored_type


class _Template(NamedTuple):
    name: str
    headers: tuple[str, ...] = ()
    """Beside sort.cuh."""
    has_scratch: bool = False
    scalars: tuple[str, ...] = ()


_RADIX, _TOP_K = ("scan.cuh", "radix.cuh"), ("top_k.cuh",)
_TEMPLATES = {
    Stage.SORT: _Template("sort_rows"),
    Stage.SORT_TILES: _Template("sort_tiles", (), True),
    Stage.MERGE: _Template("merge_runs", (), True, ("run", "turn")),
    Stage.COUNT_DIGITS: _Template("count_digits", _RADIX, True, ("digit",)),
    Stage.SCAN_DIGITS: _Template("scan_digits", _RADIX, True, ("tiles",)),
    Stage.MOVE_BY_DIGIT: _Template("move_by_digit", _RADIX, True, ("digit", "digits")),
    Stage.PICK: _Template("pick<{held}>", _TOP_K),
    Stage.SELECT: _Template("select_in_row", _TOP_K),
    Stage.SELECT_PARTS: _Template("select_in_parts", _TOP_K, True, ("parts",)),
    Stage.SELECT_AMONG_PARTS: _Template("select_among_parts", _TOP_K, True, ("parts",)),
}


@emit_body.register
def _sort(schedule: SortSchedule, scope: Scope) -> Body:
    out, (read, write) = scope.out, schedule.kernel.nests
    define_function(scope, "read", read)
    define_function(scope, "write", write, given=1)
    dtype = value_of(read).dtype
    key = f"{'uint64' if dtype.itemsize == 8 else 'uint32'}, {stored_type(dtype)}"
    with out.block("const auto key = [&](Index row, Index place)", ";"):
        out.line(f"return {'~' * schedule.descending}ordered::sort_key<{key}>(read(row, place));")
    sizes = ", ".join(scope.size(axis.size) for axis in (*read.axes, write.axes[1]))
    out.line(f"const auto job = ordered::sort_job<Index>({sizes}, key, write);")
    template, headers, has_scratch, scalars = _TEMPLATES[schedule.stage]
    arguments = ", ".join(["job", *["scratch"] * has_scratch, *scalars])
    out.line(f"ordered::{template.format(held=schedule.held)}({arguments});")
    return Body("sort", str(MOST_THREADS), scalars, has_scratch, ("sort.cuh", *headers))
