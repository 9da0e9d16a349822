"""The cases that a page carries: that of its own sizes, and then those that a reader is likely to try."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice
from typing import Any

from sympy import Symbol

from dimfuse._view.calls import Call
from dimfuse._view.following import Follower, can_follow
from dimfuse._view.pinned import pinned_case
from dimfuse._view.steps import Steps
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.ranges.cases import Covered, cover, covered
from dimfuse.codegen.ranges.space import LARGEST_SIZE, Space, dense_arguments
from dimfuse.lowering.host import HostProgram
from dimfuse.lowering.limits import DeviceLimits
from dimfuse.shapes import dims
from dimfuse.shapes.errors import DimfuseError

_MOST_CASES = 16
_MOST_TRIES = 48
_BUDGET = 2000
"""Of steps and schedules, which take a few milliseconds each. A clock would make pages differ."""


def cases_of(call: Call, sizes: Mapping[str, int], steps: Steps) -> list[dict[str, Any]]:
    """`call` has `sizes`. If formulas may miss it, its plain numbers go first."""
    cases: list[dict[str, Any]] = []
    followed = _followed(call, sizes, steps)
    # A search warns of sizes that it leaves out, and a user's launch function may refuse tracing.
    with warnings.catch_warnings(record=True) as gaps, suppress(DimfuseError):
        warnings.simplefilter("always")
        cases += islice(followed, 1)
    with warnings.catch_warnings(action="ignore"), suppress(DimfuseError):
        for case in followed:
            cases.append(case)  # One at a time, so that an error costs only those after it.
    return cases if cases and not gaps else [pinned_case(call, sizes, steps), *cases]


def _followed(call: Call, sizes: Mapping[str, int], steps: Steps) -> Iterator[dict[str, Any]]:
    """That of `sizes` first, or else none."""
    preview = call.preview
    if call.obstacle() or any(size > LARGEST_SIZE for size in sizes.values()):
        return
    planner, limits = preview.dispatcher.planner(preview.graph), preview.dispatcher.limits()
    program, _ = planner.record(preview.arguments, limits)
    if not can_follow(program):
        return
    space, follower = Space(planner.graph, {}), Follower(planner, call, limits, steps)
    own = covered(space, program, {dims.symbol(name): size for name, size in sizes.items()})
    seen: set[HostProgram] = set()
    by_value = {position for position, x in enumerate(preview.arguments) if x.by_value}
    for case in chain([own], _others(planner, space, limits, by_value)):
        if case.program not in seen and can_follow(case.program):
            seen.add(case.program)
            yield follower.case(case)
            if len(seen) == _MOST_CASES or follower.work + follower.work // len(seen) > _BUDGET:
                return


def _others(planner: Planner, space: Space, limits: DeviceLimits, by_value: set[int]) -> Iterator[Covered]:
    """A case that cannot be lowered is left out: `explain` tells why, to those who ask for its sizes."""
    seen: set[HostProgram] = set()
    for wanted in islice(_likely(space.symbols), _MOST_TRIES):
        if (sizes := space.example(wanted)) is not None:
            try:
                program, _ = planner.record(dense_arguments(planner.graph, sizes, by_value), limits)
            except DimfuseError:
                continue
            if program not in seen:
                seen.add(program)
                yield covered(space, program, sizes)
    rest = islice(cover(planner, {}, limits, by_value), _MOST_TRIES)
    yield from (x for x in rest if isinstance(x, Covered))


def _likely(symbols: Sequence[Symbol]) -> Iterator[tuple[dims.Condition, ...]]:
    """Ordinary sizes, and then one or two dims of 1, as in a single sample or a step of decoding."""
    for count in range(3):
        for ones in combinations(symbols, count):
            yield tuple(dims.eq(x, 1) if x in ones else dims.ge(x, 2) for x in symbols)
