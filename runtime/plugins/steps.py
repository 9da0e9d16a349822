"""What a call does on a plug-in's device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ...shapes.dtypes import Array
from ...shapes.graph import Source, Value
from ..operation import Kernel, Operation


class Use(NamedTuple):
    """An operand. A reshape takes no step, so several values may be the elements of one `root`."""

    root: Value
    shape: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class _Step:
    operation: Operation
    operands: tuple[Use, ...]
    result: Value
    source: Source

    @property
    def name(self) -> str:
        """Of the core op, or of the user's own."""
        operation = self.operation
        return str(operation.attributes["definition"]) if operation.name == "custom" else operation.name


@dataclass(frozen=True, slots=True)
class Native(_Step):
    kernel: Kernel


@dataclass(frozen=True, slots=True)
class Fill(_Step):
    """Broadcasts a number of the host's."""


@dataclass(frozen=True, slots=True)
class Draw(_Step):
    """Runs the random generator. Its operands are a seed and an offset."""


@dataclass(frozen=True, slots=True)
class OnHost(_Step):
    is_fallback: bool  # If not, it is the host's work on any device, such as arithmetic on sizes.


Step: TypeAlias = Native | Fill | Draw | OnHost


class Placement(NamedTuple):
    """The steps of one signature."""

    steps: Sequence[Step]
    dying: Sequence[Sequence[Value]]  # For each step, the roots that no later one reads.
    constants: Mapping[Value, Array]
    outputs: Sequence[Use]

    @property
    def fallbacks(self) -> list[OnHost]:
        return [step for step in self.steps if isinstance(step, OnHost) and step.is_fallback]
