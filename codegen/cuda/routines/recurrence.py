"""The bodies of a recurrence."""

from ....lowering.ordered.nests import value_of
from ....lowering.ordered.recurrence_schedules import MOST_THREADS, Form, RecurrenceSchedule
from ..bodies import Body, define_function, emit_body
from ..scope import Scope
from ..spelling import computed_type, stored_type
from ..vector_functions import define_reader

_CELLS = {
    "rnn": "Rnn",
    "gru": "Gru",
    "gru_reset_after": "GruResetAfter",
    "lstm": "Lstm<false>",
    "lstm_coupled": "Lstm<true>",
}
_HEADERS = ("cells.cuh", "recurrence.cuh")


@emit_body.register
def _recurrence(schedule: RecurrenceSchedule, scope: Scope) -> Body:
    out, method, how = scope.out, schedule.method, schedule.vectorization
    projected, weight, extra, first, length, *activations, store = schedule.kernel.nests
    for name, nest in (("projected", projected), ("extra", extra), ("first", first), ("length", length)):
        define_function(scope, name, nest)
    define_reader(scope, "weight", weight, how)
    define_function(scope, "write", store, given=1)
    dtype = value_of(weight).dtype
    for k, nest in enumerate(activations):
        define_function(scope, f"activation{k}", nest, given=1)
    with out.block(f"const auto activate = [&](Index direction, int which, {computed_type(dtype)} x)", ";"):
        for k in range(len(activations) - 1):
            out.line(f"if (which == {k}) return activation{k}(direction, x);")
        out.line(f"return activation{len(activations) - 1}(direction, x);")
    sizes = ", ".join(scope.size(axis.size) for axis in (projected.axes[0], *first.axes[1:]))
    backwards = sum(is_reversed << direction for direction, is_reversed in enumerate(method.reverse))
    options = f"ordered::{_CELLS[method.cell]}, {stored_type(dtype)}, {schedule.tile}, {how.width}"
    functions = "projected, weight, extra, first, length, activate, write"
    out.line(f"const auto layer = ordered::layer<{options}>({sizes}, {backwards}u, {functions});")
    if schedule.is_stepwise:
        out.line(
            f"ordered::recur_once<{str(schedule.form is Form.TENSOR_STEP).lower()}>(layer, scratch, tick);"
        )
        return Body("recurrence", str(MOST_THREADS), ("tick",), True, _HEADERS)
    out.line(f"ordered::recur_in_place<{str(schedule.form is Form.CLUSTER).lower()}>(layer, units, lanes);")
    return Body("recurrence", f"{MOST_THREADS}, 1", ("units", "lanes"), False, _HEADERS)
