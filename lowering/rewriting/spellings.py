"""The other ways to write a value, so that a pattern need not know how a front end spells things.

A spelling equals its value up to rounding, once both are broadcast to the shape in which they are read.
Its nodes are *imagined*: they belong to no graph.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

import numpy as np

from ...shapes import dims
from ...shapes.dims import Facts
from ...shapes.dtypes import FLOATS, INTEGERS, DType, widened
from ...shapes.graph import Graph, Node, Value
from ...shapes.registry import op_named
from ...shapes.tensor import Shape, TensorType
from ..simplify import attributes_key
from .definitions import COMPOSITES, definition_of
from .values import Values

WRAPPERS = frozenset({"reshape", "broadcast_to", "cast", "narrow"})
"""The ops that front ends insert of their own accord."""

_MIRRORED = {"gt": "lt", "ge": "le"}
_NEUTRAL = {"add": 0, "mul": 1}
_MOST_SPELLINGS = 24
_OUT_OF_REACH = ", which this pass has replaced or which lies outside the branch or loop"


class Spellings:
    """Of the values of one graph. It looks into the nodes that were given to `add`, and into no others."""

    def __init__(self, values: Values, facts: Facts) -> None:
        self.values, self.facts = values, facts
        self.imagined: set[Value] = set()
        self._open: set[Value] = set()
        self._respelled: dict[Value, Value | None] = {}
        self._definitions: dict[Hashable, Graph] = {}

    def add(self, node: Node) -> None:
        self.values.add(node)
        self._open.update(node.outputs)

    def close(self, value: Value) -> None:
        """From now on nothing is known of how `value` is made."""
        self._open.discard(value)
        self._respelled.clear()

    def maker(self, value: Value) -> Node | None:
        return self.values.makers.get(value) if value in self._open else None

    def describe(self, value: Value) -> str:
        is_hidden = value in self.values.makers and not (
            value in self._open or value in self.values.constants
        )
        return self.values.describe(value) + _OUT_OF_REACH * is_hidden

    def unwrapped(self, value: Value) -> list[Value]:
        """`value`, and all that it is a reshape, a broadcast or a conversion of."""
        found = [value]
        while (node := self.maker(found[-1])) and node.op in WRAPPERS and len(found) < _MOST_SPELLINGS:
            found += node.inputs
        return found

    def stand_ins(self, value: Value) -> list[Value]:
        """As `unwrapped`, but also through ``x * 1`` and ``x + 0``."""
        found = self.unwrapped(value)
        while (inner := self._unchanged(found[-1])) and len(found) < _MOST_SPELLINGS:
            found += self.unwrapped(inner)
        return found

    def loosely(self, value: Value) -> list[Value]:
        """Its spellings, if shapes and types do not matter."""
        found = self.unwrapped(value)[-1:]
        while (other := self._other(found[-1])) and len(found) < _MOST_SPELLINGS:
            found.append(self.unwrapped(other)[-1])
        return found

    def exactly(self, value: Value, precision: DType) -> list[Value]:
        """Its spellings, for a result of the type `precision`, which hides roundings that are no coarser."""
        found = [value]
        while len(found) < _MOST_SPELLINGS:
            if (other := self.passed_on(found[-1], precision) or self._other(found[-1])) is None:
                break
            found.append(other)
        return found

    def passed_on(self, value: Value, precision: DType) -> Value | None:
        """The operand of a node that changes nothing."""
        if (node := self.maker(value)) is None or node.op not in WRAPPERS:
            return None
        (x,) = node.inputs
        if node.op == "reshape":
            return (
                x
                if self.same_shape(_without_leading_ones(x.shape), _without_leading_ones(value.shape))
                else None
            )
        if node.op == "cast" and x.dtype != value.dtype:
            is_fine = _holds(value.dtype, x.dtype) or _holds(value.dtype, precision)
            return x if x.dtype in FLOATS and is_fine else None
        return x

    def same_shape(self, ours: Sequence[dims.Dim], theirs: Sequence[dims.Dim]) -> bool:
        pairs = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(a == b or self.facts.proves(dims.eq(a, b)) for a, b in pairs)

    def number(self, origin: Node, x: Any, dtype: DType) -> Value:
        return self._imagine(origin, "constant", (), TensorType(dtype, ()), {"value": np.asarray(x, dtype)})

    def converted(self, number: Value, dtype: DType, shape: Shape) -> Value:
        origin, op = self.values.makers[number], "narrow" if widened(dtype) == number.dtype else "cast"
        x = self.reshaped(origin, number, shape)
        return (
            x
            if x.dtype == dtype
            else self._imagine(origin, op, (x,), TensorType(dtype, shape), {"dtype": dtype})
        )

    def is_spelt_out(self, imagined: Value) -> bool:
        """Whether it is a constant that the program has in another form, such as an `epsilon`."""
        return self.values.makers[imagined].op in ("constant", "transpose")

    def _unchanged(self, value: Value) -> Value | None:
        """The operand beside a neutral number, which Paddle's `scale` and `swish` leave in a program."""
        if (node := self.maker(value)) is None or node.op not in _NEUTRAL:
            return None
        pairs = node.inputs, node.inputs[::-1]
        return next((x for x, other in pairs if self._number(other) == _NEUTRAL[node.op]), None)

    def _other(self, value: Value) -> Value | None:
        if value not in self._respelled:
            node = self.maker(value)
            self._respelled[value] = (self._unchanged(value) or self._respell(node)) if node else None
        return self._respelled[value]

    def _respell(self, node: Node) -> Value | None:
        """One step towards the plainest spelling."""

        def new(op: str, *operands: Value, like: Value = node.output, **attributes: Any) -> Value:
            return self._imagine(node, op, operands, like.type.with_shape(like.shape), attributes)

        def number(x: float) -> Value:
            return self.number(node, x, widened(node.output.dtype))

        match node.op, node.inputs:
            case op, _ if op in COMPOSITES:
                return self._defined(node)
            case "reshape", (x,):
                return self._pushed_in(node, x)
            case "div", (a, b) if self._number(a) != 1:
                return new("mul", a, new("div", number(1), b, like=b))
            case "sub", (a, b):
                return new("add", a, new("neg", b, like=b))
            case "mul", (a, b) if -1 in (self._number(a), self._number(b)):
                return new("neg", b if self._number(a) == -1 else a)
            case "rsqrt", (x,):
                return new("div", number(1), new("sqrt", x))
            case "pow", (x, exponent) if (power := self._number(exponent)) in (2, 3, 4):
                return new("mul", x if power == 2 else new("pow", x, number(power - 1)), x)
            case "pow", (x, exponent) if (power := self._number(exponent)) in (0.5, -0.5, -1):
                return new("div", number(1), x) if power == -1 else new("sqrt" if power > 0 else "rsqrt", x)
            case op, (a, b) if op in _MIRRORED:
                return new(_MIRRORED[op], b, a)
            case "cast", (x,) if x.dtype in INTEGERS and x.type.contents is not None and x.type.size == 1:
                return new("from_dims", dims=(x.type.contents.item(),), shape=(), dtype=node.output.dtype)
            case "constant", _ if node.output.rank == 2:  # Exporters transpose weights ahead of time.
                flipped = node.output.type.with_shape(node.output.shape[::-1])
                original = self._imagine(node, "transpose", node.outputs, flipped, {"permutation": (1, 0)})
                return new("transpose", original, permutation=(1, 0))
        return self._with_kept_axes(node)

    def _number(self, value: Value) -> Any:
        x = self.unwrapped(value)[-1]
        is_number = x in self.values.constants and x.type.size == 1
        return self.values.array(x).item() if is_number and (x is value or value.dtype in FLOATS) else None

    def _with_kept_axes(self, node: Node) -> Value | None:
        """A reduction that drops its axes, as a reshape of one that keeps them."""
        if node.attributes.get("keepdims", True):
            return None
        axes = node.attributes["axes"] if "axes" in node.attributes else [node.attributes["axis"]]
        shape = tuple(dims.ONE if k in axes else dim for k, dim in enumerate(node.inputs[0].shape))
        attributes = {**node.attributes, "keepdims": True}
        kept = self._imagine(node, node.op, node.inputs, node.output.type.with_shape(shape), attributes)
        return self.reshaped(node, kept, node.output.shape)

    def _pushed_in(self, reshape: Node, x: Value) -> Value | None:
        """The op behind a reshape, on reshaped operands. torch flattens whatever enters a product."""
        shape = reshape.output.shape
        if (node := self.maker(x)) is None:
            return None
        if node.op == "reshape" or (node.op in WRAPPERS and node.inputs[0].type == x.type):
            return self.reshaped(reshape, node.inputs[0], shape)
        if kept := self._with_kept_axes(node):
            return self.reshaped(reshape, kept, shape)
        shapes = [self._operand_shape(node, position, shape) for position in range(len(node.inputs))]
        if not shapes or None in shapes:
            return None
        pairs = zip(node.inputs, shapes, strict=True)
        operands = tuple(self.reshaped(reshape, x, wanted) for x, wanted in pairs if wanted is not None)
        return self._imagine(node, node.op, operands, x.type.with_shape(shape), node.attributes)

    def _operand_shape(self, node: Node, position: int, shape: Shape) -> Shape | None:
        """The shape that an operand needs for the result to have `shape`, if there is one."""
        own, result = node.inputs[position].shape, node.output.shape

        def keeps_last(count: int) -> bool:
            return not count or self.same_shape(result[-count:], shape[-count:])

        if op_named(node.op).elementwise:
            if keeps_last(len(_without_leading_ones(own))):
                return _without_leading_ones(own)
            return shape if self.same_shape(own, result) else None
        if node.op == "matmul" and node.inputs[1].rank == 2 and len(shape) > 1 and keeps_last(1):
            return own if position else (*shape[:-1], own[-1])
        if node.op == "matmul" and keeps_last(2) and self.same_shape(own[:-2], result[:-2]):
            return (*shape[:-2], *own[-2:])
        return None

    def reshaped(self, origin: Node, x: Value, shape: Shape) -> Value:
        if x.shape == shape:
            return x
        return self._imagine(origin, "reshape", (x,), x.type.with_shape(shape), {"shape": shape})

    def _defined(self, composite: Node) -> Value:
        (x,) = composite.inputs
        key = composite.op, x.type, attributes_key(composite)
        if key not in self._definitions:
            self._definitions[key] = definition_of(composite, self.facts)
        definition = self._definitions[key]
        copies = {definition.inputs[0]: x}
        for node in definition.nodes:
            operands = tuple(copies[operand] for operand in node.inputs)
            copies[node.output] = self._imagine(
                composite, node.op, operands, node.output.type, node.attributes
            )
        return copies[definition.outputs[0]]

    def _imagine(
        self, origin: Node, op: str, operands: tuple[Value, ...], type: TensorType, attributes: Any
    ) -> Value:
        value = Value(type)
        self.imagined.add(value)
        self.add(replace(origin, op=op, inputs=operands, attributes=attributes, outputs=(value,)))
        return value


def _holds(wide: DType, narrow: DType) -> bool:
    return {wide, narrow} <= FLOATS and (wide == narrow or wide.itemsize > narrow.itemsize)


def _without_leading_ones(shape: Shape) -> Shape:
    return tuple(dropwhile(lambda dim: dim == 1, shape))
