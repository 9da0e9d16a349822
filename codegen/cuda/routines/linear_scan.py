"""The body of a linear recurrence."""

from ....lowering.ordered.linear_scan import WARPS, LinearScanSchedule
from ....lowering.schedules.launch import WARP
from ..bodies import Body, define_function, emit_body
from ..scope import Scope


@emit_body.register
def _linear_scan(schedule: LinearScanSchedule, scope: Scope) -> Body:
    factors, terms, result = schedule.kernel.nests
    define_function(scope, "factor", factors)
    define_function(scope, "term", terms)
    define_function(scope, "write", result, given=1)
    sizes = ", ".join(scope.size(axis.size) for axis in result.axes)
    scope.out.line(f"ordered::linear_scan<Index>({sizes}, factor, term, write);")
    return Body("linear_scan", str(WARP * WARPS), headers=("linear_scan.cuh",))
