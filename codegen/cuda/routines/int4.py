"""The bodies of the kernels that read 4-bit weights."""

from collections.abc import Sequence

from ....lowering.ir import Index
from ....lowering.kernel import Nest
from ....lowering.schedules.int4 import (
    MOST_WARPS,
    UNPACKING_WARPS,
    ProductSchedule,
    UnpackingSchedule,
    load_of,
)
from ....lowering.schedules.launch import WARP
from ..bodies import Body, define_function, emit_body
from ..scope import Scope
from ..spelling import buffer_name


@emit_body.register
def _product(schedule: ProductSchedule, scope: Scope) -> Body:
    x, *matrix, result = schedule.kernel.nests
    _define_matrix(scope, schedule, matrix, x.axes[1].size, result.axes[1].size)
    define_function(scope, "write", result, given=1)
    start, stride = _start(scope, x), _stride(scope, x, 0)
    rows = f"nibbles::rows_at<{int(schedule.rows_aligned)}>({start}, {stride}, {scope.size(x.axes[0].size)})"
    form = f"{schedule.bands}, {schedule.tiles}, {schedule.warps // schedule.tiles}, {schedule.step}"
    scope.out.line(f"nibbles::multiply<{form}>({rows}, matrix, passes, write);")
    bounds = f"{WARP * schedule.warps}, {MOST_WARPS // schedule.warps}"
    return Body("int4_product", bounds, ("passes",), headers=("int4.cuh",))


@emit_body.register
def _unpacking(schedule: UnpackingSchedule, scope: Scope) -> Body:
    *matrix, result = schedule.kernel.nests
    _define_matrix(scope, schedule, matrix, result.axes[1].size, result.axes[0].size)
    (store,) = result.stores
    scope.out.line(f"nibbles::unpack(matrix, {buffer_name(store.buffer)});")
    return Body("int4_unpacking", str(WARP * UNPACKING_WARPS), headers=("int4.cuh",))


def _define_matrix(
    scope: Scope, schedule: ProductSchedule | UnpackingSchedule, tables: Sequence[Nest], k: int, n: int
) -> None:
    places = [
        f"nibbles::tiled({_start(scope, x)}, {_stride(scope, x, 0)}, {_stride(scope, x, 1)})" for x in tables
    ]
    for name, place in zip(("scales", "levels", "zeros"), places, strict=False):
        scope.out.line(f"const auto {name} = {place};")
    form = f"{n}, {k}, {schedule.group}, {int(len(tables) == 3)}, {int(schedule.weights_aligned)}"
    scope.out.line(
        f"const auto matrix = nibbles::matrix<{form}>(scales, levels{', zeros' * (len(tables) == 3)});"
    )


def _start(scope: Scope, nest: Nest) -> str:
    load = load_of(nest)
    return f"{buffer_name(load.buffer)} + offset({scope.index(Index.of(constant=load.offset.constant))})"


def _stride(scope: Scope, nest: Nest, axis: int) -> str:
    load = load_of(nest)
    return scope.index(Index.of(constant=load.offset.coefficient(nest.axes[axis])))
