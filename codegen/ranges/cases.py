"""The cases that a range of sizes falls into."""

import warnings
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from sympy import Symbol

from ...lowering.case import Case
from ...lowering.host import HostProgram
from ...lowering.limits import DeviceLimits
from ...shapes import dims
from ...shapes.dims import Condition, Dim
from ...shapes.errors import InputError, UnsupportedError
from ..planner import Planner
from .formulas import Formulas
from .region import Region
from .space import Ranges, Space, dense_arguments

_MOST_CASES = 512


class Covered(NamedTuple):
    """A case, with its calls within the ranges."""

    program: HostProgram
    guards: tuple[Condition, ...]
    """In terms of the input dims."""
    formulas: Formulas
    region: Region
    smallest: dict[Symbol, int]


class Refused(NamedTuple):
    """A case in which every call fails, as when it gathers from an empty tensor."""

    guards: tuple[Condition, ...]
    reason: str


def cover(
    planner: Planner, ranges: Ranges, limits: DeviceLimits, by_value: Container[int] = ()
) -> Iterator[Covered | Refused]:
    """Lowers a call that no case serves, and takes away what the new case does serve, until none is left."""
    space = Space(planner.graph, ranges)
    found: dict[HostProgram, Covered] = {}
    pending: list[tuple[Condition, ...]] = [()]
    while pending:
        wanted = pending.pop()
        if (sizes := space.example(wanted)) is None:
            if space.may_have(wanted):
                condition = dims.to_text(dims.all_of(*wanted))
                warnings.warn(f"found no sizes with {condition}, so any such are left out", stacklevel=2)
            continue
        if len(found) == _MOST_CASES:
            raise UnsupportedError(f"these sizes need over {_MOST_CASES} cases; give narrower ranges")
        try:
            program, _ = planner.record(dense_arguments(planner.graph, sizes, by_value), limits)
        except InputError as error:
            guards = _guards(planner.case_of(sizes))
            yield Refused(guards, str(error))
        else:
            if program not in found:
                yield found.setdefault(program, covered(space, program, sizes))
            guards = found[program].guards
        asked = [guard for guard in guards if guard not in wanted]
        pending += [(*wanted, *asked[:k], dims.negate(guard)) for k, guard in enumerate(asked)]


def _guards(case: Case | HostProgram) -> tuple[Condition, ...]:
    spelt: dict[Dim, Dim] = {}
    for symbol, formula in case.definitions.items():
        spelt[symbol] = dims.substitute(formula, spelt)
    return tuple(dims.substitute(guard, spelt) for guard in case.guards)


def covered(space: Space, program: HostProgram, example: Mapping[Symbol, int]) -> Covered:
    """The calls in `space` that `program` serves, as it does `example`."""
    guards = _guards(program)
    known = {*space.symbols, *program.definitions}  # A schedule decides the sizes that have other symbols.
    tensors = [
        dims.mul(count, buffer.dtype.itemsize)
        for buffer, count in program.memory.sizes.items()
        if dims.symbols_of(count) <= known
    ]
    formulas, region = space.part(guards, example, program.definitions, tensors)
    smallest = space.sizes(region.points[:, np.abs(region.points).sum(axis=0).argmin()])
    return Covered(program, guards, formulas, region, smallest)
