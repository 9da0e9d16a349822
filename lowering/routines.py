"""Work that the loop IR cannot express, such as a scan: a hand-written kernel whose operands are formulas."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from ..shapes.dims import Dim
from ..shapes.graph import Node
from .ir import Axis, Buffer, Store, Term, loads_in
from .kernel import Method, Nest


@dataclass(frozen=True, eq=False, kw_only=True)
class Routine:
    """`method` says which kernel. It calls each of `nests` at points of its own choice.

    A nest either computes one value or runs stores, and may use `Given` values that the kernel passes to it.
    """

    method: Method
    nests: tuple[Nest, ...]
    sizes: tuple[Dim, ...] = ()
    """What the kernel needs to know beside the sizes of the nests' axes."""
    nodes: frozenset[Node]
    takes_readers: bool = False
    """The last nest runs once at each of its points, so fusion may add the stores of its readers to it."""
    updates: frozenset[Buffer] = frozenset()
    """Buffers that it changes in place. Nothing else reads what they held before."""

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        return frozenset(term.buffer for term in self._terms if isinstance(term, Store))

    @cached_property
    def reads(self) -> frozenset[Buffer]:
        return frozenset(load.buffer for load in loads_in(self._terms)) - self.writes | self.updates

    @property
    def _terms(self) -> list[Term]:
        return [term for nest in self.nests for term in nest.terms]


def computing(axes: Sequence[Axis], value: Term) -> Nest:
    """A nest that stores nothing, and gives the kernel `value`."""
    return Nest(tuple(axes), (cast(Store, value),))
