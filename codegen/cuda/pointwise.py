"""The body of a pointwise kernel."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...lowering.ir import walk
from ...lowering.kernel import Family, Nest, abstract
from ...lowering.schedules.pointwise import PointwiseSchedule
from ...lowering.schedules.vectors import Vectorization
from .batch import Batch, Place
from .bodies import Body, emit_body
from .scope import Scope
from .spelling import buffer_name

_FEWEST_TO_SHARE = 8
"""So many nests that differ only in their arguments share one body, which is much quicker to compile."""


class _GeneralNest(NamedTuple):
    nest: Nest
    how: Vectorization
    parameters: tuple[str, ...]


@emit_body.register
def _pointwise(schedule: PointwiseSchedule, scope: Scope) -> Body:
    out, starts = scope.out, ["0", *(f"start{k}" for k in range(1, len(schedule.nests)))]
    users: dict[_GeneralNest, dict[int, list[str]]] = defaultdict(dict)
    for k, (nest, how) in enumerate(zip(schedule.nests, schedule.vectorizations, strict=True)):
        body, arguments = _generalized(nest, how)
        users[body][k] = arguments
    shared = [(body, calls) for body, calls in users.items() if len(calls) >= _FEWEST_TO_SHARE]

    def choose(scope: Scope, k: int) -> None:
        for number, (body, calls) in enumerate(shared):
            if k in calls:
                pairs = zip(body.parameters, calls[k], strict=True)
                passed = " ".join(f"body{number}_{name} = {argument};" for name, argument in pairs)
                return out.line(f"body = {number}; start = {starts[k]}; {passed}")
        return _emit_nest(scope, schedule, schedule.nests[k], schedule.vectorizations[k], starts[k])

    order = "gridDim.x - 1 - blockIdx.x" if schedule.backwards else "blockIdx.x"
    out.line(f"const Index block = Index({order}) * gridDim.y + blockIdx.y;")
    if shared:
        out.line(f"Index body = {len(shared)}, start = 0;")
    for number, (body, calls) in enumerate(shared):
        for name, argument in zip(body.parameters, next(iter(calls.values())), strict=True):
            out.line(f"auto body{number}_{name} = {argument};")
    _search(scope, range(len(starts)), choose)
    for number, (body, _) in enumerate(shared):
        with out.block(f"if (body == {number})"):
            for name in body.parameters:
                out.line(f"[[maybe_unused]] const auto {name} = body{number}_{name};")
            _emit_nest(scope.inner(), schedule, body.nest, body.how, "start")
    return Body("pointwise", str(schedule.threads), tuple(starts[1:]))


def _generalized(nest: Nest, how: Vectorization) -> tuple[_GeneralNest, list[str]]:
    """`nest` with its buffers and sizes numbered from 0, and the kernel's own names for them."""
    unaligned: list[Any] = [term for term in walk(nest.stores) if term in how.unaligned]
    kernel, buffers, sizes = abstract(Family.POINTWISE, [nest, Nest((), tuple(unaligned))], ())
    names = dict(zip(map(buffer_name, kernel.buffers), map(buffer_name, buffers), strict=True))
    for parameter, size in zip(kernel.parameters, sizes, strict=True):
        for suffix in ("", "_multiplier", "_shift") if parameter in kernel.divisors else ("",):
            names[f"{parameter}{suffix}"] = f"{size}{suffix}"
    general, accesses = kernel.nests
    return _GeneralNest(general, replace(how, unaligned=frozenset(accesses.stores)), tuple(names)), [
        *names.values()
    ]


def _search(scope: Scope, numbers: Sequence[int], found: Callable[[Scope, int], None]) -> None:
    """A binary search for the nest whose range has this block."""
    if len(numbers) == 1:
        return found(scope, numbers[0])
    middle = len(numbers) // 2
    with scope.out.block(f"if (block < start{numbers[middle]})"):
        _search(scope.inner(), numbers[:middle], found)
    with scope.out.block("else"):
        return _search(scope.inner(), numbers[middle:], found)


def _emit_nest(scope: Scope, schedule: PointwiseSchedule, nest: Nest, how: Vectorization, start: str) -> None:
    block = "block" if start == "0" else f"(block - {start})"
    scope.out.line(f"const Index mine = {block} * {schedule.threads * schedule.unroll} + threadIdx.x;")
    place = Place(f"mine + u * {schedule.threads}")
    Batch(scope, nest.axes[0], how, schedule.unroll, place).store(nest.stores)
