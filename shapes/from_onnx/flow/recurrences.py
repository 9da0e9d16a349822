"""Closed forms for the states of a loop, found by guessing and proved by induction.

The body is translated for a symbolic turn, with a guess for each number in the states. Every guess is right
at turn 0. Where the body does not give the guess for the next turn, that guess is replaced, and at last given
up. Once all guesses pass, they are right at every turn.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ... import dims
from ...context import ShapeContext
from ...dims import Dim
from ..call import Call
from ..values import Item, Unknown
from .layouts import Layout, Slot, assembled, layout_of, require_alike

_TURN = dims.data_symbol("turn")
_MAX_GUESSES = 5
_MAX_LENGTH = 100
"""In characters. A longer guess is seldom right, and is slow to refute."""
_LARGE = 1 << 20


class _Guess(NamedTuple):
    """Formulas in `_TURN`."""

    now: Dim
    next: Dim


@dataclass
class Recurrence:
    """One state of a loop."""

    node: Call
    initial: Layout | Unknown
    guesses: dict[Slot, list[_Guess]] = field(default_factory=dict)  # The last of each list is in force.
    is_exact: bool = True

    @staticmethod
    def starting_as(node: Call, item: Item) -> "Recurrence":
        recurrence = Recurrence(node, layout_of(node, item))
        recurrence._guess_no_change()
        return recurrence

    def at(self, turn: Dim, stem: str = "state") -> Item:
        """The state before that turn. `stem` names the symbols for what has no formula."""
        if isinstance(self.initial, Unknown):
            return self.initial
        slots = {slot: dims.substitute(tried[-1].now, {_TURN: turn}) for slot, tried in self.guesses.items()}
        return assembled(self.node, replace(self.initial, slots=slots), stem)

    def confirm(self, body: ShapeContext, turn: Dim, result: Item) -> bool:
        """Whether `result`, which the body made of ``self.at(turn)``, is as guessed. If not, guess again."""
        before, after = self.initial, layout_of(self.node, result)
        if isinstance(before, Unknown):
            return True
        if isinstance(after, Unknown):
            self.initial, self.is_exact = after, False
            return False
        require_alike(self.node, before, after, "a state before and after a turn")
        if before.is_vacant and not after.is_vacant and self.is_exact:
            self._adopt_shape(before, after, body)
            return False
        if after.is_vacant:
            after = after.fitted_to(replace(before, slots=self._next(turn)))
        if before.rank not in (after.rank, None) or (after.is_optional and not before.is_optional):
            self._widen(before, after)
            return False
        missed = [
            slot
            for slot, expected in self._next(turn).items()
            if slot not in after.slots or not body.proves_equal(after.slots[slot], expected)
        ]
        for slot in missed:
            self._guess_again(slot, before, after.slots.get(slot), body, turn)
        return not missed

    def _next(self, turn: Dim) -> dict[Slot, Dim]:
        return {slot: dims.substitute(tried[-1].next, {_TURN: turn}) for slot, tried in self.guesses.items()}

    def _guess_no_change(self) -> None:
        if isinstance(self.initial, Layout):
            for slot, dim in self.initial.slots.items():
                self.guesses.setdefault(slot, [_Guess(dim, dim)])

    def _adopt_shape(self, before: Layout, after: Layout, body: ShapeContext) -> None:
        """What starts empty takes the shape of the first tensor that is put in it."""
        steady = {slot: dim for slot, dim in after.slots.items() if not body.is_local(dim)}
        self.initial = before.fitted_to(replace(after, slots=steady))
        self.is_exact = False  # Which also keeps this from happening twice.
        self._guess_no_change()

    def _widen(self, before: Layout, after: Layout) -> None:
        rank = before.rank if before.rank == after.rank else None
        self.initial = replace(before, rank=rank, is_optional=before.is_optional or after.is_optional)
        self.is_exact = False
        if rank is None:
            self.guesses = {s: tried for s, tried in self.guesses.items() if s.kind not in ("dim", "element")}

    def _guess_again(
        self, slot: Slot, layout: Layout, seen: Dim | None, body: ShapeContext, turn: Dim
    ) -> None:
        tried = self.guesses.pop(slot)
        # A dim of a sequence describes the tensors of all earlier turns too, so it cannot move.
        movable = not (layout.is_sequence and slot.kind == "dim") and len(tried) < _MAX_GUESSES
        if seen is not None and movable and not body.is_local(seen := dims.substitute(seen, {turn: _TURN})):
            for guess in _candidates(self.node.ctx, tried, seen, is_size=slot.kind != "element"):
                if guess not in tried and _is_testable(guess.now):
                    self.guesses[slot] = [*tried, guess]
                    return
        self.is_exact = False


def _is_testable(guess: Dim) -> bool:
    """The prover trusts that a `Broadcast` is valid. Of one from a wrong guess, that is so only at turn 0."""
    moving = any(_TURN in dims.symbols_of(atom) for atom in guess.atoms(dims.Broadcast))
    return not moving and len(dims.to_text(guess)) <= _MAX_LENGTH


def _candidates(ctx: ShapeContext, tried: list[_Guess], seen: Dim, *, is_size: bool) -> Iterator[_Guess]:
    """`seen` is what a turn made of the last guess."""
    first = tried[0].now

    def formula(now: Dim) -> _Guess:
        now = dims.maximum(now, 0) if is_size and not ctx.proves(dims.ge(now, 0)) else now
        return _Guess(now, dims.substitute(now, {_TURN: dims.add(_TURN, 1)}))

    growth = dims.sub(seen, tried[-1].now)
    step = dims.substitute(growth, {_TURN: 0})
    slope = dims.exact_quotient(dims.sub(growth, step), _TURN)
    if slope is not None and _TURN not in dims.symbols_of(slope):
        if slope == 0:
            if is_size and not ctx.proves(dims.ge(step, 0)):  # What shrinks stops at 0; look far from there.
                far = dict.fromkeys(dims.symbols_of(step), _LARGE)
                step = dims.resolve(step, lambda condition: dims.holds(condition, far))
            yield formula(dims.add(first, dims.mul(step, _TURN)))
        elif slope.is_Integer and (not is_size or (slope > 0 and ctx.proves(dims.ge(step, 0)))):
            pairs = dims.maximum(dims.floordiv(dims.mul(_TURN, dims.sub(_TURN, 1)), 2), 0)
            total = dims.add(first, dims.mul(step, _TURN), dims.mul(slope, pairs))
            yield _Guess(total, dims.add(total, growth))
    for later in (dims.substitute(seen, {_TURN: dims.sub(_TURN, 1)}), dims.substitute(seen, {_TURN: 0})):
        yield formula(dims.select(dims.eq(_TURN, 0), first, later))
