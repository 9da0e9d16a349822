"""Compares a program in full with a pattern that was traced on the types of the operands found."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...shapes import dims
from ...shapes.custom.use import own_attributes
from ...shapes.dtypes import FLOATS, HALVES, INEXACT, Array, DType
from ...shapes.graph import Node, Value
from ...shapes.registry import op_named
from ...shapes.tensor import shape_text
from ..simplify import SMALL
from .patterns import Pattern
from .spellings import WRAPPERS, Spellings
from .walk import Attempt, State, Walk

_IGNORED_ATTRIBUTES = ("allow_empty", "given", "kinds")


class Check(Walk):
    stage = 1

    def __init__(
        self,
        pattern: Pattern,
        program: Spellings,
        names: Sequence[str],
        operands: Sequence[Value],
        precision: DType,
        attempt: Attempt,
    ) -> None:
        super().__init__(pattern, program, names, attempt)
        self._given, self._precision = operands, precision

    def match(self, ours: Value, theirs: Value, state: State) -> Iterator[State]:
        wanted, given = self._spellings(self._pattern, ours), self._spellings(self._program, theirs)
        values = self._program.values
        if variable := next((x for x in wanted if x in self._pattern.variables), None):
            parameter = self._pattern.variables[variable]
            operand = self._spellings(self._program, self._given[parameter])
            is_same = not set(map(values.representative, operand)).isdisjoint(
                map(values.representative, given)
            )
            if is_same or self._same_constant(self._program, operand, given):
                yield state
            else:
                self._fail(
                    state,
                    lambda: f"the program reshapes or converts {self._names[parameter]} in another way",
                    telling=False,
                )
        elif constant := self._constant(self._pattern, wanted):
            if self._same_constant(self._pattern, wanted, given):
                yield state
            else:
                self._fail_at(state, lambda: self._pattern.values.describe(constant), theirs, telling=True)
        else:
            yield from self._same_op(ours, theirs, state)

    def _spellings(self, side: Spellings, value: Value) -> list[Value]:
        return side.exactly(value, self._precision)

    def _nodes(self, side: Spellings, value: Value) -> list[Node]:
        changing = (x for x in self._spellings(side, value) if not side.passed_on(x, self._precision))
        return [node for node in map(side.maker, changing) if node]

    def _constant(self, side: Spellings, spellings: Sequence[Value]) -> Value | None:
        """Before any rounding that kernels leave out."""
        plain = (x for x in spellings if not side.passed_on(x, self._precision))
        return next((x for x in plain if x in side.values.constants), None)

    def _same_constant(self, side: Spellings, ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
        a, b = self._constant(side, ours), self._constant(self._program, theirs)
        if not (a and b and (a.shape == b.shape or max(a.type.size, b.type.size) <= SMALL)):
            return False
        return _same_numbers(side.values.array(a), self._program.values.array(b))

    def _agree(self, ours: Node, theirs: Node, state: State) -> State | None:
        if difference := self._difference(ours, theirs):
            what, a, b = difference
            op = ours.attributes.get("definition", ours.op)
            self._fail(state, lambda: f"the pattern's {op} has {what} {a}, and the program's has {b}")
        return None if difference else state

    def _difference(self, ours: Node, theirs: Node) -> tuple[str, Any, Any] | None:
        for name, a in ours.attributes.items():
            b = theirs.attributes.get(name)
            makes_floats = (
                name == "dtype"
                and {a, b} <= FLOATS
                and not (ours.op in WRAPPERS and ours.inputs[0].dtype in FLOATS)
            )
            if not (name in _IGNORED_ATTRIBUTES or makes_floats or self._same_attribute(a, b)):
                return name, a, b
        if "definition" in ours.attributes:
            for name, a in own_attributes(ours).items():
                if not self._same_attribute(a, b := own_attributes(theirs).get(name)):
                    return name, a, b
        # The operands are compared only up to broadcasting, which is enough where the op broadcasts.
        start = -2 if ours.op == "matmul" else 0
        for x, y in () if op_named(ours.op).elementwise else zip(ours.inputs, theirs.inputs, strict=True):
            if not self._program.same_shape(x.shape[start:], y.shape[start:]):
                return "an operand of the shape", shape_text(x.shape), shape_text(y.shape)
        return None

    def _same_attribute(self, a: Any, b: Any) -> bool:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return len(a) == len(b) and all(map(self._same_attribute, a, b))
        if isinstance(a, dims.Dim) and isinstance(b, dims.Dim):
            return self._program.same_shape([a], [b])
        if isinstance(a, float) and isinstance(b, float):
            return a == b or _same_numbers(np.asarray(a), np.asarray(b, np.float32))
        return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)


def _same_numbers(a: Array, b: Array) -> bool:
    """Up to the rounding of the coarser type, since `x / c` and `x * (1/c)` are meant to be the same."""
    try:
        a, b = np.broadcast_arrays(a, b)
    except ValueError:
        return False
    if not {a.dtype, b.dtype} <= INEXACT:
        return bool(np.array_equal(a, b))
    coarse = min(a.dtype, b.dtype, key=lambda dtype: dtype.itemsize)
    with np.errstate(all="ignore"):
        if coarse in HALVES:
            a, b = (x.astype(coarse).astype(np.float32) for x in (a, b))
        tolerance = 0 if coarse in HALVES else 2 * float(np.finfo(coarse).eps)
        return bool(np.allclose(a, b, rtol=tolerance, atol=0, equal_nan=True))
