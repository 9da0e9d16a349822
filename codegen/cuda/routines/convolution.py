"""The body of a convolution: where its operands lie, and what becomes of its sums."""

from ....lowering.images.tiles import ConvolutionSchedule
from ....lowering.ir import Axis, Branch, Given, Index, Load, Term, walk
from ....lowering.kernel import Nest
from ..batch import Batch, Place
from ..bodies import Body, emit_body
from ..scope import Scope
from ..spelling import buffer_name, stored_type

_HELD_SUMS = 32
"""So many results of a thread have their operands, such as a residual, loaded at once."""


@emit_body.register
def _convolution(schedule: ConvolutionSchedule, scope: Scope) -> Body:
    windows, filters, results = schedule.kernel.nests
    out, tile = scope.out, schedule.tile
    element = stored_type(next(t for t in walk(filters.stores) if isinstance(t, Load)).dtype)
    out.line(f"using T = {element};")
    _define_places(scope, "window", windows)
    _define_places(scope, "filter", filters)
    layer = f"Layer<T, {', '.join(str(axis.size) for axis in filters.axes)}>"
    shape = f"{tile.pixels}, {tile.filters}, {tile.warps_down}, {tile.warps_across}"
    form = f"{layer}, Index, {shape}, {str(schedule.along_pixels).lower()}"
    out.line(f"const ConvolutionTile<{form}> tile({scope.size(results.axes[0].size)}, parts);")
    out.line(f"tile.multiply<{tile.stages}, Units::{schedule.units.name.lower()}>(window, filter);")
    _emit_stores(scope, schedule, results)
    return Body("convolution", f"{tile.threads}, {tile.blocks}", ("parts",), headers=("convolution.cuh",))


def _define_places(scope: Scope, name: str, nest: Nest) -> None:
    """A lambda without branches, so that the compiler computes once what all steps have in common."""
    position = nest.axes[-1]
    inner = Scope(scope.out, dict(zip(nest.axes, ("group", "row", "position"), strict=True)))

    def index(whole: Index) -> str:
        moving = Index.of(term for term in whole.terms if position in term[0].axes)
        fixed = Index.of((term for term in whole.terms if position not in term[0].axes), whole.constant)
        return f"offset(({inner.index(fixed)}) + ({inner.index(moving)}))"

    def place(term: Term) -> tuple[str | None, str]:
        """An address unless the vector is always zero, and whether to read it."""
        if isinstance(term, Load):
            return f"{buffer_name(term.buffer)} + {index(term.offset)}", "true"
        if not isinstance(term, Branch):
            return None, "false"
        below = scope.out.define("bool", "below", f"{index(term.test)} < 0")
        (first, first_inside), (second, second_inside) = place(term.below), place(term.otherwise)
        address = f"({below} ? {first} : {second})" if first and second else first or second
        return address, scope.out.define("bool", "inside", f"{below} ? {first_inside} : {second_inside}")

    with scope.out.block(f"const auto {name} = [&](Index group, Index row, Index position)", ";"):
        address, inside = place(nest.terms[0])
        scope.out.line(f"return Place<T>{{{address or 'nullptr'}, {inside}}};")


def _emit_stores(scope: Scope, schedule: ConvolutionSchedule, nest: Nest) -> None:
    lines: Axis
    lines, along = nest.axes[::-1] if schedule.along_pixels else nest.axes
    how, tile = schedule.vectorization, schedule.tile
    unroll = max(min(_HELD_SUMS, tile.pixels * tile.filters // tile.threads) // max(how.width, 4), 1)
    sums: dict[Term, str] = {term: "sums[u][l]" for term in walk(nest.stores) if isinstance(term, Given)}
    parameters = "const auto& sums, Index vector, const Index* lines, const bool* wanted"
    with scope.out.block(f"tile.store<{how.width}, {unroll}>([&]({parameters})", ");"):
        place = Place("vector", wanted="wanted[u]", others={lines: "lines[u]"})
        Batch(scope.inner(), along, how, unroll, place, sums).store(nest.stores)
