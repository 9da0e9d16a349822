"""A program grows a line at a time. A line runs in float64 on all the calls, and stays if NumPy takes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dimfuse.shapes.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, DType

from .._choices import SEEDS, Choices, NoChoiceError, layout
from .._samples import Sampled, made
from .chooser import Chooser
from .lines import KINDS, Kind
from .listing import Listing
from .program import Program, of_listing
from .values import Line, Value, extent, input_value, value_of

USUAL_TYPES = (*[FLOAT32] * 6, FLOAT16, FLOAT16, BFLOAT16, FLOAT64, INT32, np.dtype(np.int8), BOOL)
_SMALL = 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17, 24, 0
_LARGE = 32, 33, 64, 67, 130, 256, 515, 1100, 4100, 9001
_TRIES_PER_LINE = 8


class _Step(NamedTuple):
    line: Line
    value: Value
    is_output: bool  # Even if a later line reads it.
    ends: bool


@dataclass(frozen=True, slots=True)
class Grower:
    calls: int = 3
    max_lines: int = 14
    max_elements: int = 40_000
    types: Sequence[DType] = USUAL_TYPES
    kinds: Sequence[Kind] = tuple(KINDS)

    def program(self, c: Choices) -> Program:
        arguments = self._arguments(c)
        values = {f"v{k}": input_value(f"v{k}", list(map(made, x))) for k, x in enumerate(arguments)}
        inputs, lines, kept = tuple(values), list[Line](), set[str]()
        # Among a few kinds of line, each pair meets more often.
        kinds = [c.among(*self.kinds) for _ in range(c.among(0, 5, 10))] or self.kinds
        for _ in range(_TRIES_PER_LINE * self.max_lines):
            if len(lines) == self.max_lines or (lines and not c.below(16)):
                break
            if step := c.part(partial(self._step, kinds, values)):
                lines.append(step.line)
                values[step.line.name] = step.value
                kept.update([step.line.name] * step.is_output)
                if step.ends:
                    break
        inner = {name for line in lines for name in line.operands} - kept
        outputs = tuple(line.name for line in lines if line.name not in inner) or ("v0",)
        return of_listing(
            Listing(inputs, tuple(lines), outputs, tuple(zip(*arguments, strict=True))).pruned()
        )

    def _step(self, kinds: Sequence[Kind], values: Mapping[str, Value], c: Choices) -> _Step | None:
        try:
            kind = c.among(*kinds)
            line = Line(
                f"v{len(values)}", kind.write(Chooser(c, values.values(), self.max_elements)), kind.rounds
            )
        except NoChoiceError:
            return None
        value = value_of(line, values)
        if value is None or any(extent(x.shape) > self.max_elements for x in value.arrays):
            return None
        return _Step(line, value, c.rarely(10), kind.ends)

    def _arguments(self, c: Choices) -> list[list[Sampled]]:
        """For each input, its array in each call. Inputs share their dims, so that they can meet."""
        rank, common = c.among(2, 2, 3, 3, 4), c.among(*self.types)
        sizes, arguments = [self._sizes(c, rank) for _ in range(self.calls)], []
        for position in range(c.among(1, 2, 3)):
            is_other = position > 0
            axes = [c.below(rank) for _ in range(c.below(4))] if is_other and c.below(5) > 1 else range(rank)
            dtype, seed = (
                c.among(*self.types) if is_other and c.rarely(3) else common,
                c.below(SEEDS) + position,
            )
            # Calls with one layout share a lowered program, unless one of its guards says otherwise.
            ways = [layout(c, len(axes), broadcasts=True) for _ in range(c.among(1, 1, 1, 2))]
            shapes = [tuple(1 if is_other and c.rarely(10) else x[k] for k in axes) for x in sizes]
            if max(map(extent, shapes)) <= self.max_elements:
                arguments.append([Sampled(shape, dtype, seed, layout=c.among(*ways)) for shape in shapes])
        return arguments

    def _sizes(self, c: Choices, rank: int) -> list[int]:
        sizes = [c.among(*_SMALL) for _ in range(rank)]
        for _ in range(c.among(0, 1, 1, 2)):
            sizes[c.below(rank)] = c.among(*_LARGE)
        # Half the budget, so that tensors can grow. The longest axis picks the schedule, and gives way least.
        while extent(sizes) > max(self.max_elements // 2, 1):
            *others, longest = sorted((k for k in range(rank) if sizes[k] > 1), key=sizes.__getitem__)
            axis = c.among(*others, *others, longest)
            sizes[axis] = (sizes[axis] + 1) // 2
        return sizes
