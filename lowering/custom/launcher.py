"""What a user's launch function is given. Its sizes may be `Symbolic`, and are then taken on trust."""

import math
import operator
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ...shapes.dtypes import COMPUTABLE, FLOAT32, FLOAT64, INT64, DType
from ...shapes.errors import InputError
from ..ir import Load, Store, Term
from ..limits import DeviceLimits
from ..schedules.launch import Launch, round_up
from ..schedules.symbolic import Symbolic
from .source import CudaKernel, Entry

_SCRATCH_ALIGNMENT = 256
_DEEPEST_BLOCK = 64
_CALLEE = re.compile(r"(?:\w+::)*(\w+)", re.ASCII)
_WORD = 2**32

Constant: TypeAlias = int | str | DType
"""What a kernel is compiled for. A float is its text, since 1.0 equals 1."""


@dataclass(frozen=True, slots=True, eq=False)
class Pointer:
    """A dense row-major tensor. As an argument of a kernel, it is the address of its first element."""

    dtype: DType
    shape: tuple[int, ...]
    _access: Load | Store | None = None
    _scratch_offset: int | None = None
    is_aligned: bool = True
    """To 16 bytes. Only an argument of the program can fail to be."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Argument(NamedTuple):
    """How the wrapper obtains one argument. A number, or an offset in scratch, takes two scalars."""

    kind: str  # "tensor", "empty", "absent", "scratch" or "number".
    dtype: DType | None = None
    access: Load | Store | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class UsersSchedule:
    source: CudaKernel
    op: str
    callee: str
    """Empty for a launch that does nothing."""
    bounds: str = ""
    arguments: tuple[Argument, ...] = ()
    template: tuple[Constant, ...] = ()
    defines: tuple[tuple[str, Constant], ...] = ()
    has_scratch: bool = False

    def describe(self) -> str:
        return f"the custom kernel {self.callee}" if self.callee else "nothing to do"

    def terms(self) -> list[Term]:
        return [x.access for x in self.arguments if x.access]


class Launcher:
    def __init__(self, source: CudaKernel, op: str, limits: DeviceLimits) -> None:
        self._source, self._op, self._limits = source, op, limits
        self._launches: list[Launch] = []
        self._scratch_bytes: int | None = None

    def __call__(
        self,
        name: str,
        /,
        *arguments: Any,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int = 0,
        template: Sequence[Any] = (),
        defines: Mapping[str, Any] | None = None,
    ) -> None:
        """Launch the `__global__` function `name`. It is compiled for each `template` and `defines`."""
        entry, limits = self._entry(name, len(arguments)), self._limits
        grid, block = _extents("grid", grid, 0, limits.grid), _extents("block", block, 1, self._most_block())
        most_threads = int(entry.bounds.partition(",")[0] or limits.threads_per_block)
        _integer("the threads of a block", math.prod(block), 1, most_threads)
        passed = [_argument(name, entry, position, x) for position, x in enumerate(arguments)]
        schedule = UsersSchedule(
            source=self._source,
            op=self._op,
            callee=name,
            bounds=entry.bounds,
            arguments=tuple(argument for argument, _ in passed),
            template=tuple(_constant("an argument of a template", x) for x in template),
            defines=tuple((_macro(k), _constant(f"the macro {k}", x)) for k, x in (defines or {}).items()),
        )
        numbers = [number for _, number in passed if number is not None]
        launch = Launch(
            schedule=schedule,
            grid=grid,
            block=block,
            shared_bytes=_integer("shared_bytes", shared_bytes, 0, limits.shared_bytes_per_block),
            scalars=tuple(word % _WORD for number in numbers for word in (number, number // _WORD)),
        )
        if all(grid):
            self._launches.append(launch)

    def scratch(self, count: int, dtype: DTypeLike) -> Pointer:
        """Memory for `count` elements, which the launches of this call share. It starts with garbage."""
        dtype, count = _computable(dtype), _integer("the size of scratch memory", count, 0, 2**62)
        offset = self._scratch_bytes if self._scratch_bytes is not None else 0
        self._scratch_bytes = offset + round_up(count * dtype.itemsize + 1, _SCRATCH_ALIGNMENT)
        return Pointer(dtype, (count,), None, offset)

    def finish(self, results: Sequence[Pointer]) -> list[Launch]:
        source, launches = self._source, self._launches
        passed = {term for launch in launches for term in launch.schedule.terms()}
        for position, result in enumerate(results):
            if result._access and result._access not in passed and not source.zeroed:
                raise InputError(f"{source.title} launches no block that is given result {position}")
        if not launches:
            return [
                Launch(
                    schedule=UsersSchedule(source=source, op=self._op, callee=""), grid=(1, 1), block=(1, 1)
                )
            ]
        if self._scratch_bytes is None:
            return launches
        return [
            replace(x, schedule=replace(x.schedule, has_scratch=True), scratch_bytes=self._scratch_bytes)  # type: ignore[type-var]
            for x in launches
        ]

    def _entry(self, name: str, count: int) -> Entry:
        match, entries = isinstance(name, str) and _CALLEE.fullmatch(name), self._source.entries
        if not match or match[1] not in entries:
            raise InputError(f"the source has no __global__ function {name!r}, only {', '.join(entries)}")
        entry = entries[match[1]]
        if entry.parameters is not None and len(entry.parameters) != count:
            raise InputError(f"{name}({', '.join(entry.parameters)}) cannot take {count} arguments")
        return entry

    def _most_block(self) -> tuple[int, ...]:
        return self._limits.threads_per_block, self._limits.threads_per_block, _DEEPEST_BLOCK


def _integer(what: str, given: Any, least: int, most: int) -> Any:
    if isinstance(given, Symbolic):
        return given
    if not isinstance(given, int | np.integer) or not least <= given <= most:
        raise InputError(f"{what} must be an integer from {least} to {most}, got {given!r}")
    return operator.index(given)


def _extents(what: str, given: Any, least: int, most: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= len(most):
        raise InputError(f"a {what} has one to three sizes, got {given!r}")
    sizes += (1,) * (len(sizes) == 1)
    return tuple(
        _integer(f"{what}.{axis}", x, least, limit)
        for axis, x, limit in zip("xyz", sizes, most, strict=False)
    )


def _argument(callee: str, entry: Entry, position: int, given: Any) -> tuple[Argument, int | None]:
    """With the number that it takes. Floats travel as the bits of a double, so a new one compiles nothing."""
    if given is None:
        return Argument("absent"), None
    if isinstance(given, Pointer):
        kind = "tensor" if given._access else "empty" if given._scratch_offset is None else "scratch"
        return Argument(kind, given.dtype, given._access), given._scratch_offset
    if isinstance(given, float | np.floating):
        (bits,) = struct.unpack("q", struct.pack("d", given))
        return Argument("number", FLOAT32 if isinstance(given, np.float32) else FLOAT64), bits
    if isinstance(given, Symbolic):
        return Argument("number", INT64), given  # type: ignore[return-value]
    if not isinstance(given, int | np.integer | np.bool_):
        raise InputError(
            f"argument {position} of {callee} must be a tensor, a number or None, got {given!r:.80}"
        )
    if not entry.holds(position, int(given)):
        raise InputError(f"argument {position} of {callee} is {given}, which its parameter cannot hold")
    return Argument("number", INT64), int(given)


def _macro(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(f"{name!r} cannot be the name of a macro")
    return name


def _constant(what: str, value: Any) -> Constant:
    """No text is let through, since it might come from a model."""
    if isinstance(value, Symbolic | int | np.integer | np.bool_):
        return int(value)  # type: ignore[arg-type]
    if isinstance(value, float | np.floating) and math.isfinite(value):
        return repr(float(value))
    if isinstance(value, np.dtype | type):
        return _computable(value)
    raise InputError(f"{what} must be a finite number or a dtype, got {value!r:.80}")


def _computable(dtype: DTypeLike) -> DType:
    if (found := np.dtype(dtype)) not in COMPUTABLE:
        raise InputError(f"a kernel cannot have elements of {found}")
    return found
