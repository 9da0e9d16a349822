"""The body of a row reduction that also adds up columns: a loop over rows around the usual passes."""

from dataclasses import replace

from ...lowering.schedules.mixed import MixedSchedule
from ...lowering.schedules.row_forms import states_bytes
from .bodies import Body, emit_body
from .rows import RowEmitter
from .scope import Scope
from .spelling import computed_type


@emit_body.register
def _mixed(schedule: MixedSchedule, scope: Scope) -> Body:
    return MixedEmitter(scope, schedule).body("rows")


class MixedEmitter(RowEmitter):
    shared = "shared"

    def emit(self) -> None:
        out, phases, how, outer = self.out, self.phases, self.schedule.vectorization, self.scope
        team = phases.nest.axes[2]
        self.locate_thread()
        self.define_peel(outer.inner({phases.kept: "team"}))
        self._sums = [out.fresh("sums") for _ in phases.team_sums]
        for store, name in zip(phases.team_sums, self._sums, strict=True):
            out.line(
                f"{computed_type(store.buffer.dtype)} {name}[{self.schedule.unroll}][{how.width}] = {{}};"
            )
        half = states_bytes(phases)
        advance = f"first += {outer.size(team.size)}, turn ^= 1"
        with out.block(f"for (Index first = team - threadIdx.y, turn = 0; first < {self.rows}; {advance})"):
            out.line(f"const bool live = first + threadIdx.y < {self.rows};")
            out.line("const Index row = live ? first + threadIdx.y : team;")
            out.line(f"[[maybe_unused]] unsigned char* const shared = shared_memory() + turn * {half};")
            self.scope = outer.inner({phases.kept: "row"})
            self.emit_passes()
        out.comment("The column sums of this team's rows.")
        out.line("const bool live = true;")
        unaligned = replace(how, unaligned=frozenset(phases.team_sums))
        with self.batch(outer.inner({team: "team"})).each() as vector:
            for store, name in zip(phases.team_sums, self._sums, strict=True):
                replace(vector, how=unaligned).store(store, f"{name}[u]")
        if self.in_cluster:
            out.line("cluster_arrive();")
            out.line("cluster_wait();")

    def release_peers(self) -> None:
        """The next row's barrier does it."""

    def add_to_sums(self, summands: list[str]) -> None:
        for name, lanes in zip(self._sums, summands, strict=True):
            self.out.line(f"EACH(l, {self.schedule.vectorization.width}) {name}[u][l] += {lanes}[l];")
