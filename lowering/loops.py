"""Loops over the IR, and the matrix products between them."""

from dataclasses import dataclass, field
from functools import cached_property

from ..shapes.dims import Dim
from ..shapes.dtypes import Array, DType
from ..shapes.graph import Node
from .ir import Axis, Buffer, Load, Store, loads_in
from .routines import Routine


@dataclass(frozen=True, eq=False)
class Loop:
    """Runs its stores at every point of `axes`; a store that ignores the `reduced` axes, once for a row."""

    axes: tuple[Axis, ...]
    reduced: frozenset[Axis]
    stores: tuple[Store, ...]
    nodes: frozenset[Node]
    """The ops that it computes."""

    @property
    def rows(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis not in self.reduced)

    @property
    def columns(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis in self.reduced)

    @cached_property
    def accesses(self) -> tuple[Load | Store, ...]:
        return *self.stores, *loads_in(self.stores)

    @cached_property
    def reads(self) -> frozenset[Buffer]:
        return frozenset(access.buffer for access in self.accesses if isinstance(access, Load))

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        return frozenset(store.buffer for store in self.stores)


@dataclass(frozen=True, slots=True)
class Matrices:
    """A batch of matrices as cuBLAS can read it; with `transposed`, columns are contiguous, not rows."""

    buffer: Buffer
    offset: Dim
    batch_stride: Dim
    leading: Dim
    transposed: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Matmul:
    """``out[batch, m, n] = left[batch, m, k] @ right[batch, k, n] + addend + bias``, and perhaps a ReLU."""

    batch: Dim
    m: Dim
    n: Dim
    k: Dim
    left: Matrices
    right: Matrices
    out: Buffer
    nodes: frozenset[Node]
    bias: Buffer | None = None
    """`n` elements."""
    addend: Buffer | None = None
    """Laid out as `out` is."""
    relu: bool = False

    @property
    def reads(self) -> frozenset[Buffer]:
        return frozenset(filter(None, (self.left.buffer, self.right.buffer, self.bias, self.addend)))

    @property
    def writes(self) -> frozenset[Buffer]:
        return frozenset({self.out})


Work = Loop | Matmul | Routine


@dataclass(frozen=True, slots=True)
class Output:
    buffer: Buffer
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...]


@dataclass
class Memory:
    """What each buffer of a program is. One that is not an input, a constant or an output is scratch."""

    sizes: dict[Buffer, Dim] = field(default_factory=dict)
    inputs: list[Buffer] = field(default_factory=list)
    constants: dict[Buffer, Array] = field(default_factory=dict)
    outputs: list[Output] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    """The error message for each `Lookup.check`."""

    def allocate(self, dtype: DType, size: Dim, by_value: bool = False) -> Buffer:
        buffer = Buffer(len(self.sizes), dtype, by_value)
        self.sizes[buffer] = size
        return buffer
