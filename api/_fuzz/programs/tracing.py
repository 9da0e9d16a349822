"""Traced shapes against NumPy's: the formulas, and the constraints in both directions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from dimfuse._agreement import in_float64
from dimfuse._jit.function import jit
from dimfuse.runtime.arrays import describe
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.from_numpy import trace
from dimfuse.testing import Program
from dimfuse.testing._programs.program import listing_of, of_listing

from ..case import MismatchError, Setting
from ..machines import Machine
from .case import ProgramCase
from .lines import random_program

_REFUSALS = ValueError, IndexError, ZeroDivisionError
_FAULTS_OF_INDICES = "and its mask", "an axis of size"


def check_shapes(program: Program, machine: Machine) -> list[str]:
    compiled = jit(program.function(), device=machine.name)
    program.check(compile=lambda _: compiled)
    first, function = program.calls[0], program.function()
    arguments = tuple(map(describe, first))
    graph = trace(lambda inputs: function(*inputs), arguments, listing_of(program).inputs, float)
    sizes = bind(graph, arguments)
    for x, want in zip(graph.outputs, program.expected(0), strict=True):
        pairs = zip(x.shape, want.shape, strict=True)
        if any(not dims.depends_on_data(dim) and dims.evaluate(dim, sizes) != size for dim, size in pairs):
            raise MismatchError(f"a result is traced as {x.type}, but has {want.shape} at {sizes}")
    plain = program.function(float64=True)
    for arrays in _spoiled(first):
        ours = _shapes(compiled, arrays, (DimfuseError,))
        theirs = _shapes(plain, list(map(in_float64, arrays)), _REFUSALS)
        if isinstance(theirs, str):
            agrees = isinstance(ours, str) or _has_unread_fault(program, arrays)
        else:
            agrees = ours == theirs or (isinstance(ours, str) and _is_overlooked(ours, program, arrays))
        if not agrees:
            raise MismatchError(f"at {[x.shape for x in arrays]}, dimfuse gives {ours}, but NumPy {theirs}")
    return [node.op for node in graph.nodes]


def _has_unread_fault(program: Program, arrays: Sequence[Array]) -> bool:
    """An index that no result depends on is not checked. It must be, once every line is a result."""
    listing = listing_of(program)
    whole = of_listing(replace(listing, outputs=tuple(line.name for line in listing.lines)))
    return isinstance(_shapes(jit(whole.function(), device="cpu"), arrays, (DimfuseError,)), str)


def _is_overlooked(refusal: str, program: Program, arrays: Sequence[Array]) -> bool:
    """NumPy does not check an empty mask, nor the indices of a `take` whose result is empty."""
    if not any(fault in refusal for fault in _FAULTS_OF_INDICES):
        return False
    values, _ = listing_of(program).values_at([x] for x in arrays)
    return any(value.arrays[0].size == 0 for value in values.values())


def _spoiled(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """The call with one size changed, so that its arrays may no longer fit together."""
    for position, x in enumerate(arrays):
        for axis, size in enumerate(x.shape):
            for other in sorted({1, size + 1} - {size}):
                shape = (*x.shape[:axis], other, *x.shape[axis + 1 :])
                yield [*arrays[:position], np.ones(shape, x.dtype), *arrays[position + 1 :]]


def _shapes(
    function: Callable[..., Any], arrays: Sequence[Array], refusals: tuple[type[Exception], ...]
) -> list[tuple[int, ...]] | str:
    try:
        return [np.shape(x) for x in function(*arrays)]
    except refusals as error:
        return f"an error ({error})"


def draw(chance: Random, setting: Setting) -> ProgramCase:
    program = random_program(chance, calls=4, max_elements=600)
    return ProgramCase(check_shapes, program, Machine("cpu"))
