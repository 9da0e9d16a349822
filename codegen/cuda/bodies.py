"""What the emitter of a routine answers, and how it hands formulas to its C++ template."""

from functools import singledispatch
from typing import NamedTuple

from ...lowering.ir import Given, Store, Term, walk
from ...lowering.kernel import Nest
from ...lowering.schedules.launch import Schedule
from .scope import Scope
from .spelling import computed_type


class Body(NamedTuple):
    """What a kernel's heading must say about the lines that were written."""

    family: str
    bounds: str
    """The arguments of `__launch_bounds__`, if it has any."""
    scalars: tuple[str, ...] = ()
    """The names of `Launch.scalars`."""
    has_scratch: bool = False
    """Whether it takes `uint8* scratch`, which it does if and only if its first launch asks for some."""
    headers: tuple[str, ...] = ()
    """The files in `routines/` that it needs, in order."""
    preamble: str = ""
    """What must precede it, and no header has."""
    origin: str = ""


@singledispatch
def emit_body(schedule: Schedule, scope: Scope) -> Body:
    """Write the statements of a kernel. Each class of schedule registers its own emitter."""
    raise AssertionError(f"no emitter for {schedule}")


def define_function(scope: Scope, name: str, nest: Nest, given: int = 0) -> str:
    """Print `nest` as a lambda that takes an index for each axis, and then `given` values."""
    names: dict[Term, str] = {axis: f"i{k}" for k, axis in enumerate(nest.axes)}
    names |= {term: f"given{term.number}" for term in walk(nest.stores) if isinstance(term, Given)}
    parameters = [*(f"Index i{k}" for k in range(len(nest.axes))), *(f"auto given{k}" for k in range(given))]
    inner = Scope(scope.out, names)
    with scope.out.block(f"const auto {name} = [&]({', '.join(parameters)})", ";"):
        for term in nest.terms:
            if isinstance(term, Store):
                inner.store(term, inner.value(term.value))
            else:
                scope.out.line(f"return {computed_type(term.dtype)}({inner.value(term)});")
    return name
