"""The bytes that a launch must read and write. Sizes may be traced, so that the answer is a formula."""

import math
from collections.abc import Callable, Sequence

from ..lowering.ir import Buffer, Load, Result, Store, walk
from ..lowering.schedules.launch import Schedule
from ..lowering.schedules.reductions import ReductionSchedule
from ..lowering.schedules.symbolic import minimum
from ..shapes.dims import Dim


def kernel_traffic(schedule: Schedule, value: Callable[[Dim], int], elements: Sequence[int]) -> int:
    """An access touches one element for each point of its axes, and a buffer has only so many `elements`."""
    touched: dict[tuple[Buffer, type], int] = {}
    # One stage of a split finds in scratch the results of the stages before it.
    is_stage = isinstance(schedule, ReductionSchedule) and schedule.stage is not None
    for term in walk(schedule.terms(), enter=lambda term: not (is_stage and isinstance(term, Result))):
        if isinstance(term, Load | Store):
            points = math.prod(value(axis.size) for axis in term.offset.axes)
            touched[term.buffer, type(term)] = touched.get((term.buffer, type(term)), 0) + points
    return sum(minimum(count, elements[b.number]) * b.dtype.itemsize for (b, _), count in touched.items())
