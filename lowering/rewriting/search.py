"""Finds what the parameters of a pattern might stand for. It ignores shapes, types and attributes."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...shapes.custom.use import own_attributes
from ...shapes.graph import Node, Value
from .patterns import Sketch
from .spellings import Spellings
from .walk import Attempt, State, Walk


class Search(Walk):
    stage = 0

    def __init__(
        self,
        sketch: Sketch,
        program: Spellings,
        names: Sequence[str],
        constants: frozenset[int],
        attempt: Attempt,
    ) -> None:
        super().__init__(sketch, program, names, attempt)
        self._sketch, self._constants = sketch, constants

    def match(self, ours: Value, theirs: Value, state: State) -> Iterator[State]:
        self._attempt.steps += 1
        *wrappers, core = self._sketch.unwrapped(ours)
        if core in self._sketch.variables:
            if found := self._bind(self._sketch.variables[core], theirs, state, len(wrappers)):
                yield found
        elif core not in self._sketch.values.without_data:
            yield from self._same_op(ours, theirs, state)
        elif theirs in self._program.values.without_data:
            yield state
        else:
            self._fail_at(state, lambda: "a constant", theirs, telling=False)

    def lacks(self, position: int, state: State) -> None:
        """The reason to give if nothing comes near to being that result."""
        self._fail(state, lambda: f"no op before it computes result {position} of the pattern")

    def _nodes(self, side: Spellings, value: Value) -> list[Node]:
        return [node for node in map(side.maker, side.loosely(value)) if node]

    def _agree(self, ours: Node, theirs: Node, state: State) -> State | None:
        found: State | None = state
        for name, attribute in own_attributes(ours).items():
            if found and (parameter := self._sketch.number_in(attribute)) is not None:
                if not isinstance(given := own_attributes(theirs).get(name), int | float | np.number):
                    return None
                number = self._program.number(theirs, given, np.asarray(given).dtype)
                found = self._bind(parameter, number, found)
        return found

    def _bind(self, parameter: int, theirs: Value, state: State, wrappers: int = 0) -> State | None:
        """The first choice lies under as many `wrappers` as the pattern has around the parameter."""
        program, values, name = self._program, self._program.values, self._names[parameter]
        layers = program.stand_ins(theirs)
        found = layers[wrappers:] + layers[:wrappers][::-1]
        if parameter in self._constants:
            if not (found := [x for x in found if x in values.constants]):
                self._fail(state, lambda: f"{name} must be a constant, but is {values.describe(theirs)}")
                return None
        elif not (found := [x for x in found if x not in program.imagined or program.is_spelt_out(x)]):
            self._fail(
                state, lambda: f"{name} would be a step inside {values.describe(theirs)}", telling=False
            )
            return None
        before = state.bound.get(parameter, ())
        cores = [program.stand_ins(x)[-1] for x in (*before[:1], theirs)]
        if len(set(map(values.representative, cores))) > 1 and not values.constants.issuperset(cores):
            both = before[0], theirs
            self._fail(state, lambda: f"{name} would be both {' and '.join(map(values.describe, both))}")
            return None
        return state._replace(bound={**state.bound, parameter: tuple(dict.fromkeys([*before, *found]))})
