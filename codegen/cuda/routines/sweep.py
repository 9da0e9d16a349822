"""The body of a resampling kernel: a thread takes the same vector of several rows."""

from ....lowering.images.sweeps import SweepSchedule
from ..batch import Batch, Place
from ..bodies import Body, emit_body
from ..scope import Scope


@emit_body.register
def _sweep(schedule: SweepSchedule, scope: Scope) -> Body:
    (rows, columns), stores = schedule.kernel.nests[0]
    count = scope.size(rows.size)
    scope.out.line(f"const Index thread = Index(blockIdx.x) * {schedule.threads} + threadIdx.x;")
    scope.out.line(f"const Index top = thread / vectors * {schedule.rows}, vector = thread % vectors;")
    place = Place("vector", wanted=f"top + u < {count}", others={rows: f"least<Index>(top + u, {count} - 1)"})
    # Look-ups that report to a register can be merged, where equal ones that store cannot.
    scope.out.line("int found = 0;")
    with scope.out.block("if (int* const fault = &found)"):
        Batch(scope, columns, schedule.vectorization, schedule.rows, place).store(stores)
    scope.out.line("if (found) *fault = found;")
    return Body("resample", str(schedule.threads), ("vectors",))
