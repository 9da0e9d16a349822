"""The body of a row reduction."""

from ...lowering.ir import Expr, Term
from ...lowering.lanes import Fetch, Lanes
from ...lowering.schedules.reductions import Sharing
from ...lowering.schedules.row_forms import SLOTS_PER_LEVEL, RowSchedule, states_bytes
from ...lowering.schedules.vectors import Vectorization
from .batch import Batch, Place
from .bodies import Body, emit_body
from .reductions import ReductionEmitter
from .scope import Scope
from .spelling import buffer_name, computed_type, stored_type
from .vector import peel_of

_GROUP_AND_PART = {
    Sharing.BLOCK: ("blockIdx.x", "0"),
    Sharing.CLUSTER: ("blockIdx.x / cluster_blocks()", "cluster_rank()"),
    Sharing.SPLIT: ("blockIdx.x", "blockIdx.y"),
}
_BLOCKS = {Sharing.BLOCK: "1", Sharing.CLUSTER: "cluster_blocks()", Sharing.SPLIT: "parts"}


@emit_body.register
def _rows(schedule: RowSchedule, scope: Scope) -> Body:
    body = RowEmitter(scope, schedule).body("rows")
    return body._replace(scalars=(*body.scalars, "ahead")) if schedule.prefetched else body


class RowEmitter(ReductionEmitter[RowSchedule]):
    state_extent = ""
    shared = "shared_memory()"

    def __init__(self, scope: Scope, schedule: RowSchedule) -> None:
        super().__init__(scope, schedule)
        self.vector_axis = self.phases.reduced
        self.rows, self.length = scope.size(self.phases.kept.size), scope.size(self.phases.reduced.size)
        self.in_cluster = schedule.sharing is Sharing.CLUSTER

    def emit(self) -> None:
        self.locate_thread()
        self.out.line(f"const bool live = team < {self.rows};")
        # A team past the last row repeats the first, since its results may serve as indices.
        self.out.line("const Index row = live ? team : 0;")
        self.scope = self.scope.inner({self.phases.kept: "row"})
        self.define_peel(self.scope)
        if self.schedule.resident:
            self._prefetch()
        self.emit_passes()
        if self.in_cluster:
            self.out.line("cluster_wait();")

    def _prefetch(self) -> None:
        """As much as this block reads, but further on."""
        if not self.schedule.prefetched:
            return
        out, length = self.out, self.length
        share = f"{length} / cluster_blocks()" if self.in_cluster else f"blockDim.y * {length}"
        with out.block("if (threadIdx.x == 0 && threadIdx.y == 0)"):
            out.line(f"const Index share = {share};")
            out.line(f"const Index first = row * {length} + part * share + ahead;")
            for load in self.schedule.prefetched:
                out.line(
                    f"prefetch<Index>({buffer_name(load.buffer)}, first, share, {self.rows} * {length});"
                )

    def locate_thread(self) -> None:
        group, part = _GROUP_AND_PART[self.schedule.sharing]
        self.out.line(f"const Index team = Index({group}) * blockDim.y + threadIdx.y, part = {part};")
        self.out.line(f"const Index mine = part * {self.schedule.unroll} * blockDim.x + threadIdx.x;")
        if not self.schedule.resident:
            step = f"{_BLOCKS[self.schedule.sharing]} * {self.schedule.unroll} * blockDim.x"
            self.out.line(f"[[maybe_unused]] const Index step = {step};")

    def define_peel(self, scope: Scope) -> None:
        peel = peel_of(scope, self.vector_axis, self.schedule.vectorization)
        self.out.line(f"[[maybe_unused]] const Index peel = {peel};")

    def batch(self, scope: Scope) -> Batch:
        schedule = self.schedule
        place = Place(f"{'mine' if schedule.resident else 'next'} + u * blockDim.x", "live", "peel")
        return Batch(scope, self.vector_axis, schedule.vectorization, schedule.unroll, place)

    def preload(self, batch: Batch) -> None:
        """Transposed operands: neighbouring threads load neighbouring rows, and swap in a tile."""
        if not self.schedule.crossed:
            return
        out, count = self.out, batch.unroll * batch.how.width
        out.line("const Index flat = threadIdx.y * blockDim.x + threadIdx.x;")
        out.line("const Index across = flat % blockDim.y, along = flat / blockDim.y;")
        out.line(f"const Index pitch = ({count} * blockDim.x + {count} * blockDim.x / 32) | 1;")
        position = "along + u * blockDim.x"
        others = {self.vector_axis: f"least<Index>({position}, {self.length} - 1)"}
        place = Place("team - threadIdx.y + across", others=others)
        loads = Batch(self.scope, self.phases.kept, Vectorization(width=1), count, place)
        loads.fetch(self.schedule.crossed)
        start, tiles = f"shared_memory() + {states_bytes(self.phases)}", {}
        for source in self.schedule.crossed:
            tile = out.define("auto", "tile", f"reinterpret_cast<{computed_type(source.dtype)}*>({start})")
            tiles[source], start = tile, f"{tile} + blockDim.y * pitch"
            cell = f"{tile}[across * pitch + padded({position})]"
            out.line(f"EACH(u, {count}) {cell} = {loads.arrays[source]}[u][0];")
        out.line("__syncthreads();")
        arrays = {batch.declare(source, "x"): tile for source, tile in tiles.items()}
        with batch.each(), out.block(f"EACH(l, {batch.how.width})"):
            for array, tile in arrays.items():
                out.line(f"{array}[u][l] = {tile}[threadIdx.y * pitch + padded(v.nearest(l))];")

    def stream(self, batch: Batch, number: int) -> Batch:
        """The first pass leaves the stashed sources in shared memory, where the others find them."""
        out, unroll, before = self.out, batch.unroll, 0
        out.line(f"if (next * {batch.how.width} >= {self.length} + peel) continue;")
        if number == 0 and self.schedule.stashed:
            batch.fetch(Lanes(self.vector_axis).sources(self.phases.computed(0)))
        for source in self.schedule.stashed:
            start = f"{states_bytes(self.phases)} + rounds * blockDim.x * {unroll * before}"
            cell = f"shared_memory() + ({start}), (k * {unroll} + u) * blockDim.x + threadIdx.x"
            ctype = stored_type(source.dtype)
            if number == 0:
                out.line(f"EACH(u, {unroll}) stash<{ctype}>({cell}, {batch.arrays[source]}[u]);")
            else:
                array = batch.declare(source, "x")
                out.line(f"EACH(u, {unroll}) unstash<{ctype}>({array}[u], {cell});")
            before += batch.how.width * source.dtype.itemsize
        return batch

    def take(self, level: int, batch: Batch, later: list[Expr]) -> None:
        with self.computing(batch, level, later) as lanes:
            for reduction in self.phases.levels[level]:
                taken = ", ".join(lanes[operand] for operand in reduction.operands)
                self.out.line(f"take(level{level}.{self.members[reduction]}, v, {taken});")

    def merge(self, level: int) -> None:
        if level == 0 and not self.schedule.resident:
            self._prefetch()
        # A lone state is merged as itself, since its kind may have a cheaper way.
        first, *others = self.phases.levels[level]
        state = f"level{level}" if others else f"level{level}.{self.members[first]}"
        start = f"{self.shared} + {level * SLOTS_PER_LEVEL * self.phases.state_bytes}"
        slots = self.out.define("auto", "slots", f"reinterpret_cast<decltype({state})*>({start})")
        self.out.line(f"merge_row({state}, {slots});")
        if self.in_cluster:
            self.out.line(f"merge_cluster({state}, {slots} + {SLOTS_PER_LEVEL - 1});")

    def publish_part(self, level: int) -> None:
        partial = self.parts_of(level, self.rows)
        self.out.line(f"if (live && threadIdx.x == 0) {partial}[row * parts + part] = level{level};")

    def gather_parts(self, level: int) -> None:
        partial = self.parts_of(level, self.rows)
        loop = "for (Index k = threadIdx.x; k < parts; k += blockDim.x)"
        self.out.line(f"{loop} level{level}.merge({partial}[row * parts + k]);")

    def name_results(self, fields: dict[Term, str], state: str) -> None:
        self.scope.names.update({result: state + field for result, field in fields.items()})

    def emit_stores(self) -> None:
        self.release_peers()
        self.out.comment("The results.")
        if last := self.phases.computed(len(self.phases.levels)):
            self.scope.hoist(last, [self.vector_axis])
            self._store_vectors(last)
        if self.phases.row_stores:
            with self.out.block("if (live && mine == 0)"):
                leader = self.scope.inner()
                for store in self.phases.row_stores:
                    leader.store(store, leader.value(store.value))

    def release_peers(self) -> None:
        if self.in_cluster:
            self.out.line("cluster_arrive();")

    def _store_vectors(self, roots: list[Expr]) -> None:
        out, phases, width = self.out, self.phases, self.schedule.vectorization.width
        length, start, runs = self.length, states_bytes(phases), {}
        for store in self.schedule.gathered:
            target = f"{buffer_name(store.buffer)} + offset((team - threadIdx.y) * {length})"
            runs[store] = out.define("auto", "run", f"run_of<{width}>({target}, shared_memory() + {start})")
            start += self.schedule.gathered_bytes(store)
        with (
            self.sweep(len(phases.levels)) as batch,
            batch.computing(roots, condition="v.live", can_wait=self._is_near) as (vector, values),
        ):
            for store, lanes in zip(phases.last_stores, values, strict=False):
                address = f"{runs[store]}.copy, threadIdx.y * {length} + v.at" if store in runs else ""
                vector.store(store, lanes, address)
            self.add_to_sums(values[len(phases.last_stores) :])
        if runs:
            out.line("__syncthreads();")
            count = f"least<Index>(blockDim.y, {self.rows} - (team - threadIdx.y)) * {length}"
            for run in runs.values():
                out.line(f"{run}.flush({count});")

    def _is_near(self, source: Expr) -> bool:
        """Whether it is in the L1 cache: rows share it, and it is small."""
        is_small = self.schedule.resident or Lanes(self.vector_axis).fetch(source) is Fetch.UNIFORM
        return is_small and not self.phases.is_fresh(source)

    def add_to_sums(self, summands: list[str]) -> None:
        """Only a mixed kernel has any."""
