"""A kernel before it has a schedule: flat loops over numbered buffers and size parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..shapes import dims
from ..shapes.dims import Dim
from .ir import Axis, Buffer, Expr, Given, Index, Lookup, Quotient, Reduction, Store, Term, rewrite, walk

if TYPE_CHECKING:
    from .schedules.launch import Scheduler


class Nest(NamedTuple):
    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]

    @property
    def terms(self) -> tuple[Store | Expr, ...]:
        """Its stores, or the one value that it computes for a routine."""
        return self.stores


class Method(Protocol):
    """A hashable value that names a hand-written kernel and holds its options. It has no sizes."""

    def scheduler(self, kernel: "Kernel") -> "Scheduler": ...


class Family(Enum):
    """What a kernel's nests are. A reduction has two forms: as written, and with as few passes as can be."""

    POINTWISE = "independent nests of one axis, run side by side"
    TRANSPOSE = "one nest over (batch, along the loads, along the stores), and the same over one axis"
    ROWS = "a reduction over (kept, reduced), contiguous along the second"
    COLUMNS = "a reduction over (kept, reduced), contiguous along the first"
    MIXED = "rows over (kept, reduced, team); a store that depends on the team adds up the team's rows"
    ROUTINE = "the operands and results of a hand-written kernel"


@dataclass(frozen=True)
class Kernel:
    """Each dim in it is an integer, a parameter or a parameter's negative, so equal layers share one."""

    family: Family
    nests: tuple[Nest, ...]
    buffers: tuple[Buffer, ...]
    parameters: tuple[Dim, ...]
    ops: tuple[str, ...]
    method: Method | None = None
    sizes: tuple[Dim, ...] = ()
    """Those of a routine, in its order."""
    backwards: bool = False
    """For a pointwise kernel: start at the end, which the step before it has left in the cache."""

    @cached_property
    def stores(self) -> tuple[Store, ...]:
        return tuple(store for nest in self.nests for store in nest.stores)

    @cached_property
    def divisors(self) -> tuple[Dim, ...]:
        """Those that are not literal, for which the host makes a multiplier."""
        found = (term.divisor for term in walk(self.stores) if isinstance(term, Quotient))
        return tuple(dict.fromkeys(divisor for divisor in found if not divisor.is_Integer))

    @cached_property
    def can_fault(self) -> bool:
        return any(isinstance(term, Lookup) for term in walk(self.stores))


def abstract(
    family: Family,
    nests: Sequence[Nest],
    ops: tuple[str, ...],
    method: Method | None = None,
    method_sizes: Sequence[Dim] = (),
    backwards: bool = False,
) -> tuple[Kernel, tuple[Buffer, ...], tuple[Dim, ...]]:
    """The kernel of `nests`, and the buffers and sizes to call it with."""
    buffers: dict[Buffer, Buffer] = {}
    sizes: dict[Dim, Dim] = {}

    def parameter(dim: Dim) -> Dim:
        return dim if dim.is_Integer else sizes.setdefault(dim, dims.signed_symbol(f"n{len(sizes)}"))

    def signed(dim: Dim) -> Dim:
        negative = dim not in sizes and dim.could_extract_minus_sign()
        return dims.neg(parameter(dims.neg(dim))) if negative else parameter(dim)

    def renamed(axis: Axis) -> Axis:
        return Axis(axis.number, parameter(axis.size))

    def rule(term: Term) -> Term:
        match term:
            case Buffer():
                return buffers.setdefault(term, Buffer(len(buffers), term.dtype, term.by_value))
            case Axis():
                return renamed(term)
            case Quotient():
                return Quotient(term.numerator, parameter(term.divisor))
            case Lookup():
                return Lookup(term.value, parameter(term.bound), term.wrap, term.check)
            case Index():
                return Index.of([(variable, signed(c)) for variable, c in term.terms], signed(term.constant))
            case Reduction():
                return Reduction(term.kind, frozenset(map(renamed, term.over)), term.operands)
            case Given():
                return Given(term.dtype, term.number, frozenset(map(renamed, term.over)))
        return term

    general = tuple(Nest(tuple(map(renamed, axes)), tuple(rewrite(stores, rule))) for axes, stores in nests)
    named = tuple(map(parameter, method_sizes))
    kernel = Kernel(
        family, general, tuple(buffers.values()), tuple(sizes.values()), ops, method, named, backwards
    )
    return kernel, tuple(buffers), tuple(sizes)
