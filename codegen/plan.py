"""What one call does on a device, in plain numbers: the host program after it has seen the sizes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..shapes.dtypes import Array, DType

WORKSPACE_BYTES = 32 * 2**20
"""What cuBLAS asks for on Hopper. Each call brings its own, so calls on different streams share nothing."""


@dataclass(frozen=True, slots=True)
class InputSlot:
    """An argument's address; for one passed by value, its eight bytes stand in for the address."""

    position: int


@dataclass(frozen=True, slots=True, eq=False)
class ConstantSlot:
    """Row-major data that outlives the call. Plans that share the array object share the device copy."""

    array: Array


@dataclass(frozen=True, slots=True)
class OutputSlot:
    """A fresh, dense result, aligned to 16 bytes at least."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.dtype.itemsize for stride in self.strides)


@dataclass(frozen=True, slots=True)
class ScratchSlot:
    """Part of the call's arena. It is this slot's alone from the first step that names it to the last."""

    nbytes: int
    offset: int = 0  # A multiple of 256.


@dataclass(frozen=True, slots=True)
class FaultSlot:
    """An int32 that starts as 0. A kernel that meets a bad index writes `k + 1` for `messages[k]`."""

    messages: tuple[str, ...]


Slot = InputSlot | ConstantSlot | OutputSlot | ScratchSlot | FaultSlot


class KernelSource(NamedTuple):
    """One `extern "C"` kernel. `prelude + text` is a whole translation unit, with no includes."""

    name: str
    text: str
    headers: tuple[str, ...] = ()  # What it needs beyond the common prelude.
    origin: str = ""  # For errors: whose it is, if it is a user's.


@dataclass(frozen=True, slots=True, kw_only=True)
class KernelStep:
    """A launch. The kernel's parameters are eight bytes for each of `slots`, and then `scalars`."""

    source: KernelSource
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    cluster: int  # Blocks per cluster, along x; 1 is an ordinary launch.
    shared_bytes: int
    slots: tuple[int, ...]
    scalars: tuple[int, ...]
    scalar_bytes: int  # The width of every scalar: 4 or 8. Each fits either as signed or as unsigned.


class Matrices(NamedTuple):
    """Element ``[b, i, j]`` is at ``offset + b*batch_stride + i*leading + j``; `transposed` swaps i and j."""

    slot: int
    offset: int
    batch_stride: int
    leading: int
    transposed: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class MatmulStep:
    """``out[batch, m, n] = left[batch, m, k] @ right[batch, k, n]``, all of one float type and none empty."""

    dtype: DType
    batch: int
    m: int
    n: int
    k: int
    left: Matrices
    right: Matrices
    out: int  # A slot, filled in row-major order.
    bias: int | None = None  # A slot of `n` elements, added to each row.
    addend: int | None = None  # A slot that is laid out as `out` is, and added to it.
    relu: bool = False  # Applied last.

    @property
    def slots(self) -> tuple[int, ...]:
        added = (slot for slot in (self.bias, self.addend) if slot is not None)
        return self.left.slot, self.right.slot, *added, self.out


Step = KernelStep | MatmulStep


@dataclass(frozen=True, slots=True)
class Plan:
    slots: tuple[Slot, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]  # An OutputSlot for each result, all different.
    arena_bytes: int = 0  # One allocation, aligned to 256 bytes, that holds every ScratchSlot.
    workspace: int | None = None  # A ScratchSlot of WORKSPACE_BYTES, which each product may use.
