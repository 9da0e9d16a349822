"""Finds sizes at which some conditions hold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from sympy import Symbol

from . import dims
from .candidates import candidates
from .dims import Condition

TYPICAL_SIZE = 64
_TRIES_PER_DEAD_END = 5  # Putting a size into conditions is that much cheaper than asking the prover.
_WORK_PER_DEAD_END = 60  # On average, in steps of the prover.
_WORK_PER_TRY = 3
_LOOKAHEAD = 24  # How many conditions the prover is shown at each step.


@dataclass(slots=True)
class _Effort:
    """What a search has spent. One dead end can cost as much as a hundred others, so work counts too."""

    patience: int
    dead_ends: int = 0
    work: int = 0

    def outlasts_dead_end(self) -> bool:
        self.dead_ends += 1
        return self.dead_ends <= self.patience + 1 and self.work <= _WORK_PER_DEAD_END * self.patience


def find_sizes(
    conditions: Sequence[Condition],
    given: Mapping[Symbol, int],
    near: Mapping[Symbol, int],
    *,
    patience: int = 400,
) -> dict[Symbol, int] | None:
    """`given`, and for each symbol of `near` in turn the closest size that lets all conditions hold.

    None if it finds no such sizes within `patience` dead ends, or fewer that are costly.
    """
    left = [dims.substitute(condition, given) for condition in conditions]
    if dims.FALSE in left:
        return None
    free, sizes, effort = list(near), dict(given), _Effort(patience)
    coupled = {symbol for x in left if len(own := dims.symbols_of(x)) > 1 for symbol in own}
    stack: list[Iterator[tuple[int, list[Condition]]]] = []
    while len(stack) < len(free):
        symbol = free[len(stack)]
        choices = _choices(left, symbol, near[symbol], effort)
        # Another size for a symbol that shares no condition cannot help the others.
        stack.append(choices if symbol in coupled else islice(choices, 1))
        while (choice := next(stack[-1], None)) is None:
            stack.pop()
            if not stack or not effort.outlasts_dead_end():
                return None
        sizes[free[len(stack) - 1]], left = choice
    return sizes


def _choices(
    conditions: Sequence[Condition], symbol: Symbol, wanted: int, effort: _Effort
) -> Iterator[tuple[int, list[Condition]]]:
    """Sizes for `symbol`, the closest first, each with what then remains of the conditions."""
    own = [x for x in conditions if symbol in dims.symbols_of(x)]
    others = [x for x in conditions if symbol not in dims.symbols_of(x) and x is not dims.TRUE]
    alone = [x for x in own if len(dims.symbols_of(x)) == 1]
    shown = [*alone, *own, *others][:_LOOKAHEAD] if len(own) > len(alone) else alone
    possible, steps = candidates(tuple(shown), symbol)
    effort.work += steps
    if possible is None:
        return
    sizes = possible.around(wanted)
    for condition in alone:
        sizes = filter(_predicate(condition), sizes)
    for size in islice(sizes, _TRIES_PER_DEAD_END * effort.patience):
        effort.work += _WORK_PER_TRY
        rest = [dims.substitute(x, {symbol: size}) for x in own if x not in alone]
        if dims.FALSE not in rest:
            yield size, [*rest, *others]


@lru_cache(1024)
def _predicate(condition: Condition) -> Callable[[int], bool]:
    """For a condition on one symbol, whose name it leaves out. It is much quicker than `holds`."""
    predicate: Callable[[int], bool] = eval(f"lambda n: {dims.to_python(condition, lambda symbol: 'n')}", {})
    return predicate
