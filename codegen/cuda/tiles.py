"""The body of a transposing kernel."""

from ...lowering.ir import Axis
from ...lowering.schedules.tiles import TileSchedule
from ...lowering.schedules.vectors import Vectorization
from .batch import Batch, Place
from .bodies import Body, emit_body
from .scope import Scope
from .spelling import computed_type


@emit_body.register
def _tiles(schedule: TileSchedule, scope: Scope) -> Body:
    out, (batch, loaded, stored) = scope.out, schedule.nest.axes
    sides = {loaded: schedule.load_side, stored: schedule.store_side}
    origins = {loaded: "load_origin", stored: "store_origin"}
    out.line("const Index strip = divide<Index>(blockIdx.x, store_tiles_multiplier, store_tiles_shift);")
    out.line("const Index batch = divide(strip, load_tiles_multiplier, load_tiles_shift);")
    out.line(f"const Index store_origin = (blockIdx.x - strip * store_tiles) * {sides[stored]};")
    out.line(f"const Index load_origin = (strip - batch * load_tiles) * {sides[loaded]};")
    scope = scope.inner({batch: "batch"})
    tiles = {}
    for source, offset in zip(schedule.staged, schedule.offsets, strict=False):
        ctype, tiles[source] = computed_type(source.dtype), out.fresh("tile")
        out.line(f"{ctype}* const {tiles[source]} = reinterpret_cast<{ctype}*>(shared_memory() + {offset});")
    pitches = dict(zip(sorted(sides, key=sides.__getitem__), (schedule.pitch, 1), strict=True))

    def cover(along: Axis, across: Axis, how: Vectorization) -> tuple[Batch, str]:
        """The tile as vectors `along` one side, and the cell in shared memory of lane `l` of vector `u`."""
        count, threads = sides[along] // how.width, schedule.threads
        if count <= threads:
            vector, line = f"threadIdx.x % {count}", f"threadIdx.x / {count} + u * {threads // count}"
        else:
            vector, line = f"threadIdx.x + u % {count // threads} * {threads}", f"u / {count // threads}"
        position, size = f"{origins[across]} + ({line})", scope.size(across.size)
        place = Place(
            f"{origins[along]} / {how.width} + ({vector})",
            wanted=f"{position} < {size}",
            others={across: f"least<Index>({position}, {size} - 1)"},
        )
        cell = f"({line}) * {pitches[across]} + (({vector}) * {how.width} + l) * {pitches[along]}"
        return Batch(scope, along, how, count * sides[across] // threads, place), cell

    out.comment("Into the tile, along the loads.")
    loads, cell = cover(loaded, stored, schedule.loads)
    loads.fetch(schedule.staged)
    for source, tile in tiles.items():
        out.line(
            f"EACH(u, {loads.unroll}) EACH(l, {loads.how.width}) "
            f"{tile}[{cell}] = {loads.arrays[source]}[u][l];"
        )
    out.line("__syncthreads();")
    out.comment("Out of it, along the stores.")
    stores, cell = cover(stored, loaded, schedule.stores)
    for source in schedule.staged:
        array = stores.declare(source, "x")
        out.line(
            f"EACH(u, {stores.unroll}) EACH(l, {stores.how.width}) {array}[u][l] = {tiles[source]}[{cell}];"
        )
    stores.store(schedule.nest.stores)
    scalars = (f"{side}_tiles{part}" for side in ("load", "store") for part in ("", "_multiplier", "_shift"))
    return Body("transpose", str(schedule.threads), tuple(scalars))
