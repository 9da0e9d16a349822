"""One use of a core op at fixed sizes, as a device is asked about it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..shapes.dtypes import DType

Kernel: TypeAlias = Callable[[int, Sequence[int], Any], None]
"""``kernel(output, inputs, stream)`` queues an operation on these addresses. It returns nothing."""


@dataclass(frozen=True, slots=True)
class Operand:
    """The type of a dense, row-major array."""

    dtype: DType
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """No operand is empty. Every attribute of the op is present, with integers for dims."""

    name: str
    inputs: tuple[Operand, ...]
    output: Operand
    attributes: Mapping[str, Any]

    def __str__(self) -> str:
        attributes = ", ".join(f"{name}={value}" for name, value in self.attributes.items())
        parts = filter(None, (", ".join(map(str, self.inputs)), attributes))
        return f"{self.name}({'; '.join(parts)})"
