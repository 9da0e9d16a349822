"""Builds the core op `attention`, with its scores written step by step."""

import math
from collections.abc import Sequence

from . import dims, idioms
from .builder import GraphBuilder
from .dims import Dim, DimLike
from .dtypes import BOOL, DType, widened
from .graph import Value
from .ops.attention import Step, Zeros, scores_of
from .tensor import Shape


class Scores:
    """Starts as ``query @ key.mT``, in float32 or wider. An `int` names the result of so many steps."""

    def __init__(self, builder: GraphBuilder, query: Value, key: Value) -> None:
        self.builder, self.query, self.key = builder, query, key
        self.dtype = widened(query.dtype)
        self._terms: list[Value] = []
        self._steps: list[Step] = []

    @property
    def current(self) -> int:
        return len(self._steps)

    def apply(self, op: str, dtype: DType, *operands: Value | int) -> int:
        """Append an elementwise op, whose result is the scores from now on."""
        places = []
        for operand in operands:
            if isinstance(operand, Value):
                self._terms.append(operand)
            places.append(len(self._terms) - 1 if isinstance(operand, Value) else operand - self.current - 1)
        self._steps.append(Step(op, dtype, tuple(places)))
        return self.current

    def combine(self, op: str, operand: Value | float) -> None:
        if not isinstance(operand, Value):
            operand = self.builder.constant(operand, self.dtype)
        self.apply(op, self.dtype, self.current, idioms.cast(self.builder, operand, self.dtype))

    def scale(self, factor: Value | float | None) -> None:
        """By default, by the inverse root of the width."""
        if factor is None:
            factor = self.builder.add("rsqrt", idioms.scalar(self.builder, self.query.shape[-1], self.dtype))
        self.combine("mul", factor)

    def cap(self, limit: float) -> None:
        """``limit * tanh(scores / limit)``, if `limit` is positive."""
        if limit > 0:
            self.combine("div", limit)
            self.apply("tanh", self.dtype, self.current)
            self.combine("mul", limit)

    def mask(self, mask: Value) -> None:
        """Add `mask`. One of bools adds -inf where it is false."""
        if mask.dtype == BOOL:
            choices = (self.builder.constant(x, self.dtype) for x in (0, -math.inf))
            mask = self.builder.add("where", mask, *choices)
        self.combine("add", mask)

    def hide(self, hidden: Value) -> None:
        """Make the scores -inf where `hidden` is true, whatever they were."""
        self.apply("where", self.dtype, hidden, self.builder.constant(-math.inf, self.dtype), self.current)

    def regroup(self, old: Shape, new: Shape) -> None:
        """Reshape the leading axes of the scores."""
        self.query, self.key, *self._terms = (
            _regrouped(self.builder, x, old, new) for x in (self.query, self.key, *self._terms)
        )

    def attend(
        self,
        value: Value,
        zeros: Zeros = Zeros.NONE,
        earliest: DimLike | None = None,
        latest: DimLike | None = None,
    ) -> Value:
        """``softmax(scores) @ value``, where query `i` sees keys ``i + earliest`` to ``i + latest``."""
        first, last = (None if x is None else self.builder.context.simplify(x) for x in (earliest, latest))
        operands = self.query, self.key, value, *self._terms
        steps = tuple(self._steps)
        return self.builder.add("attention", *operands, steps=steps, earliest=first, latest=last, zeros=zeros)

    def stored(self, steps: int) -> Value:
        """The scores after so many steps as a tensor, for an op that returns them."""
        builder = self.builder
        query, key = (idioms.cast(builder, x, self.dtype) for x in (self.query, self.key))

        def apply(step: Step, *operands: Value) -> Value:
            return builder.add(step.op, *operands, **step.attributes)

        products = builder.add("matmul", query, flipped(builder, key))
        return scores_of(products, self._terms, self._steps[:steps], apply)


def flipped(builder: GraphBuilder, x: Value) -> Value:
    """`x` with its last two axes swapped."""
    return builder.add("transpose", x, permutation=(*range(x.rank - 2), -1, -2))


def repeated_heads(builder: GraphBuilder, x: Value, heads: Dim) -> Value:
    """``[B, H/G, T, D] -> [B, H, T, D]``, with each head `G` times in a row. No kernel makes the copies."""
    *batch, few, keys, width = x.shape
    if builder.context.proves_equal(few, heads):
        return x
    spread = [*batch, few, dims.floordiv(heads, few), keys, width]
    copies = builder.add("broadcast_to", idioms.unsqueeze(builder, x, [-3]), shape=spread)
    return builder.add("reshape", copies, shape=[*batch, heads, keys, width])


def _regrouped(builder: GraphBuilder, x: Value, old: Shape, new: Sequence[Dim]) -> Value:
    matrix = x.shape[-2:]
    if all(size == dims.ONE for size in x.shape[:-2]):
        return x if x.rank <= 2 else builder.add("reshape", x, shape=matrix)
    return builder.add(
        "reshape", builder.add("broadcast_to", x, shape=(*old, *matrix)), shape=(*new, *matrix)
    )
