"""If. A branch is translated under its condition, and what it requires is required only there."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ... import contents, dims
from ...context import ShapeContext
from ...dims import Condition, Dim
from ...errors import ShapeError
from ...graph import Value
from ..call import Call
from ..values import Item, SequenceValue, Unknown
from .layouts import Layout, Slot, assembled, layout_of, require_alike
from .registry import Body, handles


class _Branch(NamedTuple):
    ctx: ShapeContext
    results: list[Item]


@handles("If", takes_unknowns=True)
def if_(node: Call, test: Value | Unknown, *, then_branch: Body, else_branch: Body) -> list[Item]:
    for body in (then_branch, else_branch):
        body.require_counts(node, 0, node.output_count)
    condition = condition_of(node, test)
    if condition is not None and (verdict := node.ctx.facts.proves(condition)) is not None:
        return (then_branch if verdict else else_branch).run([])
    premises = (dims.TRUE, dims.TRUE) if condition is None else (condition, dims.negate(condition))
    branches = []
    for body, premise, other in zip(
        (then_branch, else_branch), premises, (else_branch, then_branch), strict=True
    ):
        try:
            with node.builder.supposing(premise) as ctx:
                branches.append(_Branch(ctx, body.run([])))
        except ShapeError as error:
            if condition is not None:
                node.ctx.require(dims.negate(premise), f"the other branch cannot run: {error.headline}")
            return other.run([])
    return _Junction(node, condition, branches[0], branches[1]).results()


def condition_of(node: Call, test: Item) -> Condition | None:
    """What a tensor of one bool says, or None if that depends on data."""
    if not isinstance(test, Value):
        return None
    node.ctx.require_equal(test.type.size, 1, what="the size of a condition and 1")
    return None if test.type.contents is None else contents.truth(test.type.contents.item())


def _has_meaning_anywhere(formula: Dim | Condition) -> bool:
    """A `Broadcast` has one only in the branch that required its operands to agree."""
    return not formula.has(dims.Broadcast)


@dataclass
class _Junction:
    """Where the two branches meet."""

    node: Call
    condition: Condition | None
    then: _Branch
    otherwise: _Branch
    _symbols: dict[tuple[Dim, Dim], Dim] = field(default_factory=dict)

    def results(self) -> list[Item]:
        self._hand_over(self.then.ctx, self.otherwise.ctx)
        self._hand_over(self.otherwise.ctx, self.then.ctx)
        return [self._item(a, b) for a, b in zip(self.then.results, self.otherwise.results, strict=True)]

    @cached_property
    def _taken(self) -> Condition:
        """That the first branch runs."""
        if self.condition is None:
            return dims.ge(self.node.ctx.data_size("branch", high=1), 1)
        return self.condition

    def _hand_over(self, branch: ShapeContext, other: ShapeContext) -> None:
        """Each condition of a branch holds if that is taken, or always if the other branch has it too."""
        ctx = self.node.ctx
        for records, record in ((branch.assumptions, ctx.assume), (branch.constraints, ctx.require)):
            for constraint in records:
                condition = constraint.condition
                if branch.is_local(condition):
                    continue
                if not (_has_meaning_anywhere(condition) and other.proves(condition)):
                    skipped = dims.negate(self._taken) if branch is self.then.ctx else self._taken
                    condition = ctx.either(skipped, condition)
                with self.node.builder.at(constraint.source):
                    record(condition, constraint.reason)

    def _item(self, a: Item, b: Item) -> Item:
        if isinstance(a, SequenceValue) and isinstance(b, SequenceValue) and a.length == b.length:
            items = list(map(self._item, a.items or (), b.items or ()))
            if items and len(tensors := [x for x in items if isinstance(x, Value)]) == len(items):
                return SequenceValue.of(a.dtype, tensors)
        first, second = layout_of(self.node, a), layout_of(self.node, b)
        if isinstance(first, Unknown):
            return first
        if isinstance(second, Unknown):
            return second
        require_alike(self.node, first, second, "the results of the branches")
        return assembled(self.node, self._layout(first.fitted_to(second), second.fitted_to(first)), "if")

    def _layout(self, a: Layout, b: Layout) -> Layout:
        same_shape = a.rank == b.rank and all(
            a.slots.get(s) == b.slots.get(s) for s in a.slots if s.kind == "dim"
        )
        slots = {}
        for slot in (slot for slot in a.slots if slot in b.slots):
            if (slot.kind == "dim" and a.rank != b.rank) or (slot.kind == "element" and not same_shape):
                continue
            if (number := self._number(slot, a, b)) is not None:
                slots[slot] = number
        return replace(a, rank=a.rank if a.rank == b.rank else None, slots=slots)

    def _number(self, slot: Slot, first: Layout, second: Layout) -> Dim | None:
        a, b, then, otherwise = first.slots[slot], second.slots[slot], self.then.ctx, self.otherwise.ctx
        if not any(ctx.is_local(dim) for ctx in (then, otherwise) for dim in (a, b)):
            if a == b or (_has_meaning_anywhere(a) and otherwise.proves_equal(a, b)):
                return a
            if _has_meaning_anywhere(b) and then.proves_equal(a, b):
                return b
            if self.condition is not None:
                return dims.select(self.condition, a, b)
        if slot.kind == "element" or (slot.kind == "dim" and (first.is_sequence or first.is_optional)):
            return None
        if (a, b) not in self._symbols:
            (low_a, high_a), (low_b, high_b) = then.outer_bounds(a), otherwise.outer_bounds(b)
            low = dims.maximum(dims.minimum(low_a, low_b), 0)
            high = None if high_a is None or high_b is None else dims.maximum(high_a, high_b)
            self._symbols[a, b] = self.node.ctx.data_size("if", low=low, high=high)
        return self._symbols[a, b]
