"""Replays a launch-bound plan as graphs, once its calls recur. `replay_policy` has the policy."""

import contextlib
from collections.abc import Iterable, Sequence
from operator import itemgetter

from cuda.bindings import driver

from ...codegen.plan import WORKSPACE_BYTES, ConstantSlot, InputSlot, OutputSlot, Plan, ScratchSlot, Slot
from ...shapes.errors import DeviceError
from ...shapes.signature import Argument
from .addresses import Addresses
from .branches import side_by_side
from .context import checked
from .graphs import MOST_BYTES, Action, Branch, GraphCache, Replay, Seat
from .packing import pack
from .replay_policy import SHORTEST_GRAPH, pays, split

_LARGEST_ARENA = MOST_BYTES // 4
_MOST_STREAMS = 32
_NOT_CAPTURING = driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE


def is_launch_bound(plan: Plan, arguments: Sequence[Argument], cache_bytes: int) -> bool:
    """A GPU moves twice the bytes of its L2 cache in the time of about six launches."""
    if len(plan.steps) < SHORTEST_GRAPH or plan.arena_bytes > _LARGEST_ARENA:
        return False
    sizes = [_nbytes(slot, arguments) for slot in plan.slots]
    traffic = sum(sizes[slot] for step in plan.steps for slot in step.slots)
    return traffic <= 2 * cache_bytes * len(plan.steps)


def _nbytes(slot: Slot, arguments: Sequence[Argument]) -> int:
    if isinstance(slot, ScratchSlot | OutputSlot):
        return slot.nbytes
    if isinstance(slot, InputSlot):
        return arguments[slot.position].nbytes
    return slot.array.nbytes if isinstance(slot, ConstantSlot) else 0


class Replayer:
    """Each stream has a replay of its own, since it needs an arena that no other stream uses."""

    def __init__(
        self, plan: Plan, actions: Sequence[Action], addresses: Addresses, cache: GraphCache
    ) -> None:
        self._plan, self._actions, self._addresses, self._cache = plan, actions, addresses, cache
        self._seats: dict[int, Seat] = {}

    def __call__(self, words: list[int], stream: int) -> bool:
        """Queue the call, if graphs can serve it."""
        status, capture = driver.cuStreamIsCapturing(stream)
        if status or capture != _NOT_CAPTURING:  # The user's graph must not outlive an arena of ours.
            return False
        stream_id = checked(driver.cuStreamGetId(stream), "identify a stream")  # Handles are reused.
        seat = self._seats.get(stream_id) or self._new_seat(stream_id)
        replay = seat.replay
        if replay is None or replay.fixed(words) != replay.expected:
            replay = self._try_to_record(seat, words, stream_id) if seat.watch.note(words) else None
            if replay is None:
                return False
        seat.last_use = self._cache.now()
        addresses = self._addresses.of_slots(words + replay.rest)
        with replay.arena.lock:
            for action in replay.actions:
                action(addresses, stream)
        return True

    def _new_seat(self, stream_id: int) -> Seat:
        seat, seats = Seat(), self._seats.copy()  # Other threads may be reading, or adding a seat too.
        if len(seats) >= _MOST_STREAMS:
            del seats[min(seats, key=lambda other: seats[other].last_use)]
        self._seats = seats | {stream_id: seat}
        return seat

    def _try_to_record(self, seat: Seat, words: list[int], stream_id: int) -> Replay | None:
        lock = self._cache.context.capture_lock
        if not lock.acquire(blocking=False):  # Launching directly is quicker than waiting.
            return None
        try:
            seat.watch.back_off()
            with contextlib.suppress(DeviceError):  # Graphs only save time; direct launches will tell more.
                if replay := self._record(seat.watch.loose, words, stream_id):
                    self._cache.admit(seat, replay)
                    return replay
                seat.watch.forget()
            return None
        finally:
            lock.release()

    def _record(self, loose: frozenset[int], words: list[int], stream_id: int) -> Replay | None:
        plan, positions = self._plan, self._addresses.positions
        taken = [{positions[slot] for slot in step.slots} for step in plan.steps]
        pieces = split([not loose.isdisjoint(step) for step in taken])
        if not pays(pieces):
            return None
        graphs = {steps: side_by_side(plan, steps) for steps, as_graph in pieces if as_graph}
        branches = max(len(group) for groups in graphs.values() for group in groups)
        *workspaces, nbytes = pack([plan.arena_bytes, *[WORKSPACE_BYTES] * (branches - 1)])
        arena = self._cache.arena(nbytes, stream_id)
        rest = self._addresses.rest(arena.address)
        tables = [list(self._addresses.of_slots(words + rest)) for _ in range(branches)]
        if plan.workspace is not None:
            for table, offset in zip(tables[1:], workspaces[1:], strict=True):
                table[plan.workspace] = arena.address + offset
        actions: list[Action] = []
        for steps, _ in pieces:
            actions += [self._graph(graphs[steps], tables)] if steps in graphs else self._of(steps)
        in_graphs = [taken[step] for steps in graphs for step in steps]
        held = sorted(position for position in set().union(*in_graphs) if position < len(words))
        fixed = itemgetter(*held, slice(0))  # The slice lets `held` be empty.
        return Replay(actions, len(in_graphs), arena, rest, fixed, fixed(words))

    def _graph(self, groups: Iterable[Iterable[int]], tables: Sequence[Sequence[int]]) -> Action:
        """`tables` has the addresses for each branch."""
        return self._cache.capture([*map(Branch, self._of(group), tables)] for group in groups)

    def _of(self, steps: Iterable[int]) -> list[Action]:
        return [self._actions[step] for step in steps]
