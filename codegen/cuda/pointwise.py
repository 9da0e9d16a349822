"""The body of a pointwise kernel."""

from collections.abc import Sequence

from ...lowering.schedules.pointwise import PointwiseSchedule
from .batch import Batch, Place
from .scope import Scope


def emit_pointwise(scope: Scope, schedule: PointwiseSchedule) -> list[str]:
    starts = [f"start{k}" for k in range(1, len(schedule.nests))]
    scope.out.line("const Index block = Index(blockIdx.x) * gridDim.y + blockIdx.y;")
    _emit_nests(scope, schedule, range(len(schedule.nests)))
    return starts


def _emit_nests(scope: Scope, schedule: PointwiseSchedule, numbers: Sequence[int]) -> None:
    """A binary search for the nest whose range has this block."""
    if len(numbers) > 1:
        middle = len(numbers) // 2
        for header, half in (
            (f"if (block < start{numbers[middle]})", numbers[:middle]),
            ("else", numbers[middle:]),
        ):
            with scope.out.block(header):
                _emit_nests(scope.inner(), schedule, half)
        return
    (k,) = numbers
    (axis,), stores = schedule.nests[k]
    block = f"(block - start{k})" if k else "block"
    scope.out.line(f"const Index mine = {block} * {schedule.threads * schedule.unroll} + threadIdx.x;")
    place = Place(f"mine + u * {schedule.threads}")
    Batch(scope, axis, schedule.vectorizations[k], schedule.unroll, place).store(stores)
