"""The choices that go into one line."""

from collections.abc import Callable, Iterable

import numpy as np

from dimfuse.shapes.dtypes import FLOATS

from .._choices import Choices
from .values import Value, extent


class Operand:
    """It prints as its name."""

    def __init__(self, value: Value) -> None:
        self.name, self.exact, self.shapes = value.name, value.exact, [x.shape for x in value.arrays]
        self.rank, self.kind = value.arrays[0].ndim, value.arrays[0].dtype.kind
        self.is_float = value.arrays[0].dtype in FLOATS
        self.counts, self.extents = [x.size for x in value.arrays], list(map(extent, self.shapes))

    def __str__(self) -> str:
        return self.name

    def sizes(self, axes: Iterable[int]) -> str:
        return "".join(f"{self}.shape[{axis}], " for axis in axes)


Test = Callable[[Operand], bool]


class Chooser:
    """Operands are counted from the latest, so a line keeps its meaning when earlier ones are deleted."""

    def __init__(self, choices: Choices, values: Iterable[Value], most_elements: int) -> None:
        self.below, self.among, self.shuffled = choices.below, choices.among, choices.shuffled
        self._operands, self.most_elements = list(map(Operand, values))[::-1], most_elements

    def operand(self, suits: Test = lambda x: True) -> Operand:
        """Most often the latest, so that chains form."""
        found = list(filter(suits, self._operands))
        return self.among(*found[:1] * len(found), *found)

    def floats(self) -> Operand:
        return self.operand(lambda x: x.is_float)

    def exact(self) -> Operand:
        return self.operand(lambda x: x.exact)

    def beside(self, x: Operand, suits: Test = lambda y: True) -> Operand:
        """One that broadcasts with `x`: another if there is any."""

        def fits(y: Operand) -> bool:
            try:
                shapes = list(map(np.broadcast_shapes, x.shapes, y.shapes))
            except ValueError:
                return False
            return max(map(extent, shapes)) <= self.most_elements and suits(y)

        found = list(filter(fits, self._operands))
        return self.among(*([y for y in found if y is not x] or found))

    def axis(self, x: Operand) -> int:
        return self.below(x.rank)

    def axes(self, x: Operand) -> tuple[int, ...]:
        return tuple(sorted(self.shuffled(range(x.rank))[: self.among(1, 1, 1, 2, 3)]))

    def keepdims(self) -> str:
        return f"keepdims={self.among(False, False, True, True, True)}"
