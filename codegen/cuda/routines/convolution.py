"""The bodies of convolutions: where their operands lie, and what becomes of their sums."""

from ....lowering.images.strips import StripSchedule
from ....lowering.images.tiles import ConvolutionSchedule
from ....lowering.ir import Axis, Branch, Given, Index, Load, Lookup, Store, Term, walk
from ....lowering.kernel import Nest
from ....lowering.schedules.vectors import Vectorization
from ..batch import Batch, Place
from ..bodies import Body, emit_body
from ..scope import Scope
from ..spelling import buffer_name, stored_type

_HELD_SUMS = 32
"""So many results of a thread have their operands, such as a residual, loaded at once."""


@emit_body.register
def _convolution(schedule: ConvolutionSchedule, scope: Scope) -> Body:
    windows, filters, results = schedule.kernel.nests
    out, tile, how = scope.out, schedule.tile, schedule.vectorization
    _define_places(scope, "window", windows, ("group", "pixel", "position"), moving=windows.axes[2:])
    _define_places(scope, "filter", filters, ("group", "filter", "position"), moving=filters.axes[2:])
    lines, along = results.axes[::-1] if schedule.along_pixels else results.axes
    unroll = max(min(_HELD_SUMS, tile.pixels * tile.filters // tile.threads) // max(how.width, 4), 1)
    _define_finish(scope, results.stores, lines, along, how, unroll)
    types = _listed(_element(windows), _element(filters), "Index")
    shape = _listed(tile.pixels, tile.filters, tile.warps_down, tile.warps_across, int(schedule.along_pixels))
    layer = _listed(*(scope.size(axis.size) for axis in (results.axes[0], *filters.axes)))
    out.line(f"const ConvolutionTile<{types}, {shape}> tile({{{layer}}}, parts);")
    out.line(f"tile.multiply<{tile.stages}, Units::{schedule.units.name.lower()}>(window, filter);")
    out.line(f"tile.store<{how.width}, {unroll}>(finish);")
    bounds = _listed(tile.threads, tile.blocks)
    name = schedule.method.name.split()[-1]
    return Body(name, bounds, ("parts",), headers=("places.cuh", "products.cuh", "convolution.cuh"))


@emit_body.register
def _depthwise(schedule: StripSchedule, scope: Scope) -> Body:
    (image, weights, results), method, how = schedule.kernel.nests, schedule.method, schedule.vectorization
    _define_places(scope, "image", image, ("strip", "row", "column", "channel"), moving=image.axes[1:3])
    _define_places(scope, "weight", weights, ("row", "tap", "channel"), moving=weights.axes[:2])
    _define_finish(scope, results.stores, results.axes[0], results.axes[1], how, method.pixels)
    rows, taps, channels = (axis.size for axis in weights.axes)
    form = _listed(how.width, channels, rows, taps, method.pixels, method.stride, method.dilation, "Index")
    sizes = _listed(*map(scope.size, (image.axes[0].size, *schedule.kernel.sizes)))
    scope.out.line(f"convolve_depthwise<{form}>({sizes}, image, weight, finish);")
    return Body("depthwise", str(schedule.threads), headers=("places.cuh", "depthwise.cuh"))


def _listed(*arguments: object) -> str:
    return ", ".join(map(str, arguments))


def _element(nest: Nest) -> str:
    (value,) = nest.terms
    assert not isinstance(value, Store)
    return stored_type(value.dtype)


def _define_places(
    scope: Scope, name: str, nest: Nest, indices: tuple[str, ...], moving: tuple[Axis, ...]
) -> None:
    """A lambda without branches. The compiler then computes once what stays while the `moving` axes move."""
    inner = Scope(scope.out, dict(zip(nest.axes, indices, strict=True)))

    def index(whole: Index) -> str:
        fixed = [term for term in whole.terms if term[0].axes.isdisjoint(moving)]
        parts = Index.of(fixed, whole.constant), Index.of(term for term in whole.terms if term not in fixed)
        return f"offset(({inner.index(parts[0])}) + ({inner.index(parts[1])}))"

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

    parameters = _listed(*(f"Index {index}" for index in indices))
    with scope.out.block(f"const auto {name} = [&]({parameters})", ";"):
        address, inside = place(nest.terms[0])
        scope.out.line(f"return Place<{_element(nest)}>{{{address or 'nullptr'}, {inside}}};")


def _define_finish(
    scope: Scope, stores: tuple[Store, ...], lines: Axis, along: Axis, how: Vectorization, unroll: int
) -> None:
    """A lambda that takes the sums of one vector `along` each of several `lines`, and runs `stores`."""
    parameters = f"const auto (*sums)[{how.width}], Index vector, const Index* lines, const bool* wanted"

    def store(count: int, line: str) -> None:
        sums: dict[Term, str] = {term: f"sums[{line}][l]" for term in walk(stores) if isinstance(term, Given)}
        place = Place("vector", wanted=f"wanted[{line}]", others={lines: f"lines[{line}]"})
        Batch(scope.inner(), along, how, count, place, sums).store(stores)

    with scope.out.block(f"const auto finish = [&]({parameters})", ";"):
        if not any(isinstance(term, Lookup) for term in walk(stores)):
            return store(unroll, "u")
        # A sum beyond the border is of no real pixel, and must not be checked as an index.
        with scope.out.block(f"EACH(k, {unroll}) if (wanted[k])"):
            return store(1, "k")
