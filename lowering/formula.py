"""A tensor as a function of its index, before anyone has decided to store it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.dtypes import INT64
from ..shapes.graph import Node
from ..shapes.tensor import Shape
from .case import Case
from .indexing import Indexing, axes_of, dense_strides, strided
from .ir import (
    Apply,
    Axis,
    Buffer,
    Constant,
    Expr,
    Index,
    Load,
    Position,
    Reduction,
    Result,
    Store,
    loads_in,
    walk,
)
from .loops import Loop, Memory, Work
from .scalar_rules import rounded

MOST_PARAMETERS = 4000
"""For one kernel. At 8 bytes each, they leave a few for its schedule in the 32 KiB that CUDA allows."""
MOST_BUFFERS = 256
"""For a kernel whose parameters are not counted, since each buffer brings its sizes."""


@dataclass(frozen=True, slots=True)
class Formula:
    shape: Shape
    body: Expr
    """In terms of `axes`."""
    nodes: frozenset[Node] = frozenset()
    """The ops that were composed to make it."""

    @property
    def axes(self) -> tuple[Axis, ...]:
        return axes_of(self.shape)

    @property
    def buffers(self) -> set[Buffer]:
        return {load.buffer for load in loads_in([self.body])}

    @property
    def has_arithmetic(self) -> bool:
        """Whether it does more than to move and convert elements."""
        return any(
            isinstance(term, Apply) and term.op not in ("cast", "narrow") for term in walk([self.body])
        )

    @staticmethod
    def of_node(node: Node, body: Expr, operands: Iterable["Formula"] = ()) -> "Formula":
        nodes = frozenset({node}).union(*(operand.nodes for operand in operands))
        return Formula(node.output.shape, body, nodes)

    @staticmethod
    def of_buffer(buffer: Buffer, shape: Shape, strides: Sequence[Dim]) -> "Formula":
        return Formula(shape, Load.of(buffer, strided(axes_of(shape), strides)))


class Workspace:
    """The loops and buffers of a program under construction."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.indexing = Indexing(case)
        self.memory = Memory()
        self.work: list[Work] = []

    def read(self, formula: Formula, index: Iterable[Index]) -> Expr:
        mapping = dict(zip(formula.axes, index, strict=True))
        (body,) = self.indexing.substitute([formula.body], {a: mapping[a] for a in formula.body.axes})
        assert isinstance(body, Expr)
        return body

    def reshape(self, formula: Formula, shape: Shape) -> Formula:
        if shape == formula.shape:
            return formula
        index = self.indexing.reshape(formula.axes, axes_of(shape)).values()
        return Formula(shape, self.read(formula, index), formula.nodes)

    def store(
        self, formula: Formula, order: Sequence[int] | None = None, reduced: frozenset[Axis] = frozenset()
    ) -> Formula:
        """Write `formula` to a new buffer, and return what reads it back, with size 1 on `reduced` axes."""
        shape = tuple(dims.ONE if axis in reduced else axis.size for axis in formula.axes)
        buffer = self.memory.allocate(formula.body.dtype, dims.mul(*shape))
        stored = Formula.of_buffer(buffer, shape, dense_strides(shape, order))
        assert isinstance(stored.body, Load)
        axes = tuple(axis for axis in formula.axes if axis.size != dims.ONE)
        self.work.append(
            Loop(axes, reduced, (Store(buffer, stored.body.offset, formula.body),), formula.nodes)
        )
        return stored

    def keep(self, formula: Formula) -> Formula:
        """Store `formula` for a reader that takes any layout."""
        return self.store(formula, self.order_of(formula))

    def order_of(self, formula: Formula) -> tuple[int, ...] | None:
        """How its main operand lies in memory, if a row-major store would have to transpose that.

        This is what keeps images channels-last from one convolution to the next.
        """
        loads = loads_in([formula.body])
        main = max(loads, key=lambda load: (len(load.axes), load.buffer.number), default=None)
        long = [axis for axis in formula.axes if axis.size != dims.ONE]
        if main is None or len(long) < 2 or not main.axes.issuperset(long):
            return None

        def stride(axis: Axis) -> int:
            moved = (step for variable, step in main.offset.terms if axis in variable.axes)
            return max(map(self.case.typical, moved), default=0)

        if stride(long[-1]) == min(map(stride, long)):
            return None
        return tuple(axis.number for axis in sorted(formula.axes, key=lambda axis: -stride(axis)))

    def reduce(
        self, kind: str, formula: Formula, axes: Iterable[int], order: Sequence[int] | None = None
    ) -> Formula:
        """Store a reduction of `formula`, which is not empty. The reduced axes stay, with size 1."""
        dtype = INT64 if kind in ("argmax", "argmin") else formula.body.dtype
        over = frozenset(formula.axes[axis] for axis in axes if formula.shape[axis] != dims.ONE)
        if kind in ("argmax", "argmin"):
            if not over:
                return replace(formula, body=Constant.of(0, dtype))
            (axis,) = over
            ranked = rounded(formula.body), Position.of(Index.at(axis))
            result = Result(dtype, Reduction(kind, over, ranked), "position")
        elif over:
            result = Result(dtype, Reduction(kind, over, (formula.body,)), "value")
        else:
            return formula
        return self.store(replace(formula, body=result), order, over)
