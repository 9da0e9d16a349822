"""Draws sizes. Each dim gets a size that faults like, and then all move to the closest that are accepted."""

from collections.abc import Sequence

from sympy import Symbol, prevprime

from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition

from ._choices import Choices
from ._space import Space
from ._subjects import Sizes

_TIED_DIMS_DRAWN = 2  # Of those that equalities give in terms of others. A cache may have hundreds.
_FORKS_TAKEN = 3


class Picker:
    def __init__(self, space: Space, boundaries: Sequence[tuple[Symbol, Sizes]]) -> None:
        self._space, self._boundaries = space, boundaries

    def sizes(self, c: Choices) -> Sizes:
        space = self._space
        tied = [x for x in space.symbols if x not in space.free]
        # A ceiling is all but idle while examples are made. Then it shrinks a size to the least that fails.
        ceilings = {x: max(c.below(2**32) for _ in range(3)) for x in [*space.free, *tied[:_TIED_DIMS_DRAWN]]}
        ways, order = self._ways(c), c.shuffled(ceilings)
        wanted: dict[Symbol, int] = {}
        for symbol in order:  # The first has the choice of the whole budget.
            wanted[symbol] = self._size(c, symbol, wanted)
        if self._boundaries and c.rarely(4):
            _, call = c.among(*self._boundaries)
            ways, wanted = [], {x: call[x] for x in order}
        wanted = {x: min(size, (space.bounds[x][0] or 0) + ceilings[x]) for x, size in wanted.items()}
        wanted |= {x: space.least[x] for x in tied if x not in wanted}
        tied_last = {x: wanted[x] for x in sorted(wanted, key=lambda x: (x in tied, wanted[x]))}
        return space.near(wanted, ways) or space.near(tied_last, ways) or space.near(tied_last) or space.least

    def _ways(self, c: Choices) -> list[Condition]:
        """How to meet some conditions that can be met in several ways, such as a broadcast."""
        facts, ways = self._space.facts.copy(), []
        for fork in c.shuffled(self._space.forks)[:_FORKS_TAKEN]:
            if (way := c.among(None, *fork, *fork)) is not None:
                try:
                    facts.assume(way)
                except dims.ContradictionError:
                    continue
                ways.append(way)
        return ways

    def _size(self, c: Choices, symbol: Symbol, earlier: Sizes) -> int:
        space = self._space
        low, cap = space.bounds[symbol][0] or 0, space.cap(symbol, {**space.least, **earlier})
        bounds = [low, low + 1, *[cap - 1, cap, cap] * (cap == space.bounds[symbol][1])]
        crossings = [call[x] for x, call in self._boundaries if x == symbol and call[x] <= cap]
        octave = 2 ** c.below(max(cap, 1).bit_length())
        any_size = octave + c.below(octave)
        grain = space.grain(symbol)
        prime = prevprime(max(min(any_size, cap) // grain, 2) + 1)
        kinds = [
            [grain * n for n in (1, 1, 2, 3, 0)],
            [any_size],
            [grain * n for n in range(2, 9)],
            [grain * prime],
            [octave - grain, octave, octave + grain],
            bounds,
            crossings or [any_size],
            [*earlier.values()] or [any_size],  # Equal sizes hide a mix-up of dims, and cause others.
        ]
        size = max(int(c.among(*c.among(*kinds))), 0)
        return min(size if size >= low else low + size, cap)
