"""If. A branch is translated under its condition, and what it requires is required only there."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ... import contents, control, dims
from ...builder import Scope
from ...context import ShapeContext
from ...dims import Condition, Dim
from ...dtypes import BOOL
from ...errors import ShapeError
from ...graph import Value
from ..call import Call
from ..values import Item, SequenceValue, Unknown
from .carrying import carried_as, stand_in
from .layouts import Layout, Slot, assembled, layout_of, require_alike
from .registry import Body, handles


class _Branch(NamedTuple):
    scope: Scope
    results: list[Item]

    @property
    def ctx(self) -> ShapeContext:
        return self.scope.context


@handles("If", takes_unknowns=True)
def if_(node: Call, test: Value | Unknown, *, then_branch: Body, else_branch: Body) -> list[Item]:
    for body in (then_branch, else_branch):
        body.require_counts(node, 0, node.output_count)
    if isinstance(test, Unknown) and not node.shapes_only:
        return [test] * node.output_count
    condition = condition_of(node, test)
    if condition is not None and (verdict := node.ctx.facts.proves(condition)) is not None:
        return (then_branch if verdict else else_branch).run([])
    premises = (dims.TRUE, dims.TRUE) if condition is None else (condition, dims.negate(condition))
    branches = []
    for body, premise, other in zip(
        (then_branch, else_branch), premises, (else_branch, then_branch), strict=True
    ):
        try:
            with node.builder.inside(scope := node.builder.supposing(premise)):
                branches.append(_Branch(scope, body.run([])))
        except ShapeError as error:
            if condition is not None:
                node.ctx.require(dims.negate(premise), f"the other branch cannot run: {error.headline}")
            return other.run([])
    return _Junction(node, condition, branches[0], branches[1]).results()


def condition_of(node: Call, test: Item) -> Condition | None:
    """What a tensor of one bool says. If that depends on data it is read back, or for shapes alone None."""
    if not isinstance(test, Value):
        return None
    node.ctx.require_equal(test.type.size, 1, what="the size of a condition and 1")
    if test.type.contents is not None:
        return contents.truth(test.type.contents.item())
    if node.shapes_only:
        return None
    if test not in (counts := node.ctx.true_counts):
        counts[test] = node.ctx.data_size("branch", high=1)
        node.builder.read_back(node.cast(test, BOOL), counts[test])
    return dims.ge(counts[test], 1)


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
    _joined: list[tuple[Value, Value, Value]] = field(default_factory=list)  # Two outputs and their result.

    def results(self) -> list[Item]:
        self._hand_over(self.then.ctx, self.otherwise.ctx)
        self._hand_over(self.otherwise.ctx, self.then.ctx)
        items = [self._item(a, b) for a, b in zip(self.then.results, self.otherwise.results, strict=True)]
        if not self.node.shapes_only:
            ours, theirs, results = ([values[k] for values in self._joined] for k in range(3))
            sides = control.Side(self.then.scope, ours), control.Side(self.otherwise.scope, theirs)
            control.branch(self.node.builder, self._taken, *sides, results)
        return items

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
        result = assembled(self.node, self._layout(first.fitted_to(second), second.fitted_to(first)), "if")
        if self.node.shapes_only or isinstance(result, Unknown):
            return result
        result = stand_in(self.node, result)
        with self.node.builder.inside(self.then.scope):
            ours = carried_as(self.node, a)
        with self.node.builder.inside(self.otherwise.scope):
            theirs = carried_as(self.node, b)
        self._joined.append((ours, theirs, carried_as(self.node, result)))
        return result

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
