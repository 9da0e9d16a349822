"""What a scheduler is told, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from ...shapes.dims import Dim
from ..ir import Buffer, Term
from ..limits import DeviceLimits
from .symbolic import Symbolic, maximum, minimum

WARP = 32


@dataclass(frozen=True, slots=True, kw_only=True)
class Occasion:
    """One call of one kernel."""

    parameters: Mapping[Dim, int]
    """The value of each parameter, and of its negative."""
    misalignments: tuple[int, ...]
    wide: bool
    """Whether indices need 64 bits."""
    limits: DeviceLimits

    def value(self, dim: Dim) -> int:
        return int(dim) if dim.is_Integer else self.parameters[dim]

    def phase(self, buffer: Buffer) -> int:
        """How many elements past an aligned address the buffer starts."""
        return self.misalignments[buffer.number] // buffer.dtype.itemsize

    @property
    def resident_threads(self) -> int:
        return self.limits.multiprocessors * self.limits.threads_per_multiprocessor


class Schedule(Protocol):
    """A hashable value that, with the kernel and the index width, fixes the source. It has no sizes."""

    def describe(self) -> str: ...

    def terms(self) -> list[Term]:
        """The roots of what the launch computes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch:
    schedule: Schedule
    grid: tuple[int, ...]
    block: tuple[int, ...]
    """Each has two sizes, or for a user's kernel perhaps three."""
    cluster: int = 1
    shared_bytes: int = 0
    scalars: tuple[int, ...] = ()
    """Follow the kernel's own parameters."""
    scratch_bytes: int = 0
    """The launches of one call of a kernel share this much memory."""
    times: int | None = None
    """Set only by `repeated`, for a count that is symbolic."""


class Scheduler(Protocol):
    def launches(self, occasion: Occasion) -> list[Launch]: ...


@runtime_checkable
class GeneralScheduler(Protocol):
    """For a scheduler with so many variants that a standalone library has only those that it surely needs."""

    def general(self, occasion: Occasion) -> list[Launch]:
        """Valid at all sizes and addresses, with one schedule. It need not be fast."""


def repeated(launch: Launch, times: int) -> list[Launch]:
    """For a number of launches that grows with a size. Each gets its own number, as a last scalar."""
    if isinstance(times, Symbolic):
        return [replace(launch, times=times)]
    return [replace(launch, scalars=(*launch.scalars, turn)) for turn in range(times)]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def power_of_two(at_least: int) -> int:
    return 1 << maximum(at_least - 1, 0).bit_length()


def power_of_two_within(at_most: int) -> int:
    """0 if there is none."""
    return power_of_two(at_most + 1) // 2


def clamp(low: int, value: int, high: int) -> int:
    return maximum(low, minimum(value, high))


def division_constants(divisor: int, wide: bool) -> tuple[int, int]:
    """The multiplier and the shift with which a kernel divides, after Granlund and Montgomery."""
    shift = (divisor - 1).bit_length()
    return ((1 << (64 if wide else 32)) * ((1 << shift) - divisor)) // divisor + 1, shift
