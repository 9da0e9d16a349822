"""Loop. Its states get closed forms in the number of turns; see `recurrences`."""

from collections.abc import Sequence
from typing import NamedTuple

from ... import control, dims, idioms
from ...context import ShapeContext
from ...dims import Condition, Dim
from ...dtypes import BOOL, INT64
from ...errors import ModelError, ShapeError, UnsupportedError
from ...graph import Value
from ..call import Call
from ..values import Item, Unknown
from .branches import condition_of
from .carrying import carried_as, stand_in
from .recurrences import Recurrence
from .registry import Body, handles

MAX_UNROLLED = 64
"""A loop without a closed form is followed turn by turn, if it has a fixed number of turns up to this."""
_ENDS_ONLY = "; this covers only the first and the last turn, and those between may need more"


class _Turn(NamedTuple):
    """Any one turn, translated."""

    loop: control.Loop
    goes_on: Condition | None  # None if that is not known: see `condition_of`.
    before: list[Item]  # The states.
    after: list[Item]
    scanned: list[Item]

    @property
    def ctx(self) -> ShapeContext:
        return self.loop.body.context

    @property
    def index(self) -> Dim:
        return self.loop.turn


@handles("Loop", takes_unknowns=True)
def loop(
    node: Call, trips: Item | None = None, test: Item | None = None, *states: Item, body: Body
) -> list[Item]:
    if node.output_count < len(states) or any(state is None for state in states):
        raise ModelError(f"{node.ctx.source} must have an input and an output for each of its states")
    body.require_counts(node, len(states) + 2, node.output_count + 1)
    for operand in () if node.shapes_only else (trips, test):
        if isinstance(operand, Unknown):
            return [operand] * node.output_count
    starts = dims.TRUE if test is None else condition_of(node, test)
    limit = _limit(node, trips)
    enters = dims.all_of(
        dims.TRUE if starts is None else starts, dims.TRUE if limit is None else dims.ge(limit, 1)
    )
    if node.ctx.facts.proves(enters) is False:
        return _unrolled(node, body, states, 0)
    recurrences = [Recurrence.starting_as(node, state) for state in states]
    is_limit_hidden = trips is not None and limit is None
    is_entry_known = starts is not None and not is_limit_hidden
    try:
        turn = _steady_turn(node, body, recurrences, enters, limit)
    except ShapeError as error:
        if not is_entry_known:
            raise node.ctx.unsupported(f"its body cannot run: {error}") from None
        if node.ctx.proves(enters):
            raise
        node.ctx.require(dims.negate(enters), f"its body cannot run: {error.headline}")
        return _unrolled(node, body, states, 0)
    count = _count(node.ctx, turn, starts, limit, is_limit_hidden=is_limit_hidden)
    if count.is_Integer and count <= MAX_UNROLLED and not all(x.is_exact for x in recurrences):
        return _unrolled(node, body, states, int(count))
    runs = enters if is_entry_known else dims.ge(count, 1)
    if node.shapes_only and any(isinstance(x, Value) and x.rank for x in turn.scanned):
        assume_a_turn(node.ctx, runs)
    _hand_over(node, turn, count, runs)
    finals = [x.at(count, "loop") for x in recurrences]
    if not node.shapes_only:
        return _closed(node, turn, states, finals, count)
    return finals + [
        node.opaque(x.dtype, [count, *turn.loop.outer_shape(x)])
        if isinstance(x, Value)
        else _not_a_tensor(node, x)
        for x in turn.scanned
    ]


def _closed(
    node: Call, turn: _Turn, states: Sequence[Item], finals: Sequence[Item], count: Dim
) -> list[Item]:
    """The results of the core loop that `turn` is the body of."""
    assert turn.goes_on is not None
    results = [stand_in(node, x) for x in finals]
    for initial, before, after, final in zip(states, turn.before, turn.after, results, strict=True):
        if not isinstance(before, Unknown):
            with node.builder.inside(turn.loop.body):
                passed = carried_as(node, before), carried_as(node, after)
            turn.loop.carry(carried_as(node, initial), *passed, carried_as(node, final))
    lists = {x: turn.loop.collect(x, count) for x in turn.scanned if isinstance(x, Value)}
    turn.loop.close(count, turn.goes_on)
    return results + [
        turn.loop.stacked(lists[x], x) if isinstance(x, Value) else _not_a_tensor(node, x)
        for x in turn.scanned
    ]


def assume_a_turn(ctx: ShapeContext, runs: Condition) -> None:
    ctx.assume(runs, "there is a turn: without one, runtimes differ on the shape of a scan output")


def _limit(node: Call, trips: Item | None) -> Dim | None:
    if not isinstance(trips, Value):
        return None
    trips = node.scalar(trips, "the trip count")
    return None if trips.type.contents is None and node.shapes_only else node.size(trips, "the trip count")


def _run(node: Call, body: Body, index: Dim, states: Sequence[Item]) -> list[Item]:
    return body.run([idioms.scalar(node.builder, index, INT64), node.builder.constant(True, BOOL), *states])


def _steady_turn(
    node: Call, body: Body, recurrences: Sequence[Recurrence], enters: Condition, limit: Dim | None
) -> _Turn:
    """Translate the body until it confirms what is guessed of every state."""
    while True:
        attempt = control.Loop(node.builder, enters, limit)
        with node.builder.inside(attempt.body) as ctx:
            index = attempt.turn
            before = [stand_in(node, x.at(index), attempt.state) for x in recurrences]
            test, *results = _run(node, body, index, before)
            scanned = results[len(recurrences) :]
            for dim in (dim for x in scanned if isinstance(x, Value) for dim in x.shape):
                first = dims.substitute(dim, {index: 0})
                ctx.require_equal(dim, first, what="the sizes of a scan output in two turns")
            turn = _Turn(attempt, condition_of(node, test), before, results[: len(before)], scanned)
        confirmed = [x.confirm(ctx, index, result) for x, result in zip(recurrences, results, strict=False)]
        if all(confirmed):
            if isinstance(test, Unknown) and not node.shapes_only:
                raise UnsupportedError(test.reason)
            return turn


def _count(
    ctx: ShapeContext, turn: _Turn, starts: Condition | None, limit: Dim | None, *, is_limit_hidden: bool
) -> Dim:
    """The number of turns."""
    own = _turns_until_false(turn)
    never_stops = turn.goes_on is not None and turn.ctx.proves(turn.goes_on)
    limits = [dims.maximum(x, 0) for x in (limit, own) if x is not None]
    most = dims.minimum(*limits) if limits else None
    if starts is not None and most is not None and not is_limit_hidden and (never_stops or own is not None):
        return _if_started(ctx, starts, most)
    surely_starts = starts is not None and ctx.proves(starts) and not is_limit_hidden
    least = 0 if not surely_starts else 1 if most is None else dims.minimum(most, 1)
    return ctx.data_size("turns", low=least, high=most)


def _if_started(ctx: ShapeContext, starts: Condition, turns: Dim) -> Dim:
    """`turns`, or 0. A loop that asks the same before its first turn as after each needs no choice."""
    if isinstance(turns, dims.Max) and 1 in turns.args:
        plain = dims.maximum(*(x for x in turns.args if x != 1), 0)
        if ctx.implies(starts, dims.ge(plain, 1)) and ctx.implies(dims.negate(starts), dims.eq(plain, 0)):
            return ctx.simplify(plain)
    return ctx.simplify(ctx.select(starts, turns, 0))


def _turns_until_false(turn: _Turn) -> Dim | None:
    """For a body that goes on while ``room - pace*index >= 0``, with a positive number as the pace."""
    if turn.goes_on is None:
        return None
    goes_on = turn.ctx.facts.simplify(turn.goes_on)
    if goes_on is dims.FALSE:
        return dims.ONE
    if not isinstance(goes_on, dims.NonNegative):
        return None
    room = dims.substitute(goes_on.args[0], {turn.index: 0})
    pace = dims.exact_quotient(dims.sub(room, goes_on.args[0]), turn.index)
    if pace is None or not pace.is_Integer or pace < 1 or turn.ctx.is_local(room):
        return None
    return dims.maximum(dims.add(dims.floordiv(room, pace), 2), 1)


def _hand_over(node: Call, turn: _Turn, count: Dim, runs: Condition) -> None:
    """What any turn needs, the first and the last do. For a linear condition, that is all there is to it."""
    ctx, index, last = node.ctx, turn.index, dims.sub(count, 1)
    for records, record in ((turn.ctx.assumptions, ctx.assume), (turn.ctx.constraints, ctx.require)):
        for constraint in records:
            ends = [dims.substitute(constraint.condition, {index: at}) for at in (0, last)]
            if any(map(turn.ctx.is_local, ends)):
                continue
            reason = constraint.reason
            if records is turn.ctx.constraints and not _is_linear(constraint.condition, index):
                reason = reason.removesuffix(_ENDS_ONLY) + _ENDS_ONLY  # An inner loop may have said so.
            with node.builder.at(constraint.source):
                for end in ends:
                    record(ctx.either(end, dims.negate(runs)), reason)
            # A loop that runs checks them at every turn.
            is_trusted = node.shapes_only and records is turn.ctx.assumptions
            if is_trusted and not ctx.implies(dims.all_of(runs, dims.lt(index, count)), constraint.condition):
                raise ctx.unsupported(f"it is not known at every turn that {constraint.reason}")


def _is_linear(condition: Condition, index: Dim) -> bool:
    """Whether it is so plain in `index` that it holds between any two turns at which it holds."""
    if index not in dims.symbols_of(condition):
        return True
    if isinstance(condition, dims.AllOf | dims.AnyOf):
        moving = [part for part in condition.args if index in dims.symbols_of(part)]
        may_leave_gap = isinstance(condition, dims.AnyOf) and len(moving) > 1
        return not may_leave_gap and all(_is_linear(part, index) for part in moving)
    side = condition.args[0]
    first, second = (dims.substitute(side, {index: at}) for at in (0, 1))
    line = dims.add(first, dims.mul(dims.sub(second, first), index))
    return not isinstance(condition, dims.NonZero) and bool(side == line)


def _unrolled(node: Call, body: Body, states: Sequence[Item], count: int) -> list[Item]:
    columns: list[list[Item]] = [[] for _ in range(node.output_count - len(states))]
    for index in range(count):
        _, *results = _run(node, body, dims.as_dim(index), states)
        states = results[: len(states)]
        for column, x in zip(columns, results[len(states) :], strict=True):
            column.append(x)
    return [*states, *(_joined(node, column) for column in columns)]


def _joined(node: Call, column: Sequence[Item]) -> Item:
    if not column:
        return Unknown(f"{node.ctx.source}: without a turn, runtimes differ on the shape of a scan output")
    for x in column:
        if not isinstance(x, Value):
            return _not_a_tensor(node, x)
    rows = [idioms.unsqueeze(node.builder, x, [0]) for x in column if isinstance(x, Value)]
    return node.builder.add("concat", *rows, axis=0)


def _not_a_tensor(node: Call, x: Item) -> Unknown:
    if isinstance(x, Unknown):
        return x
    raise ModelError(f"{node.ctx.source} has a scan output that is not a tensor")
