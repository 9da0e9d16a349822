"""The sizes that a subject accepts, within a user's ranges and a budget on elements."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial

from sympy import Symbol

from dimfuse._sizes import ranges_of
from dimfuse.codegen.ranges.space import within
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.search import find_sizes

from ._requests import as_integer
from ._subjects import Sizes, Subject

_USUAL_BUDGET = 2**18
_BUDGET_FOR_BOUNDS = 2**24  # The default budget grows this far, to let a dim reach the model's bound.
_LEAST_GROWTH = 8  # And far enough for tensors to be this many times as large as in the smallest call.
_MOST_FORKS = 12
_PATIENCE_OF_A_DRAW = (
    16  # If it runs out, another order of the dims is likelier to help than a longer search.
)


class Space:
    """Raises `InputError` if it finds no sizes."""

    def __init__(
        self, subject: Subject, ranges: Mapping[str, object], positive: bool, budget: int | None
    ) -> None:
        budget = None if budget is None else as_integer("max_elements", budget, 1)
        self.symbols, given = list(subject.symbols.values()), ranges_of(subject.symbols, ranges)
        known = set(self.symbols)
        at_least_one = [dims.ge(x, 1) for x in self.symbols]
        stated = [*(within(*x) for x in given.items()), *at_least_one * positive, *subject.conditions]
        self._conditions = [x for x in dict.fromkeys(_conjuncts(stated)) if dims.symbols_of(x) <= known]
        self._counts = _largest_counts(x for x in subject.counts if dims.symbols_of(x) <= known)
        self._solved = lru_cache(1024)(partial(self._solve, patience=_PATIENCE_OF_A_DRAW))
        facts, ones = _facts(self.symbols, self._conditions), dict.fromkeys(self.symbols, 1)
        least = self._solve(ones.items(), at_least_one) or self._solve(ones.items(), ())
        if facts is None or least is None:
            raise InputError(
                f"found no sizes that meet all of: {'; '.join(map(dims.to_text, self._conditions))}"
            )
        self.facts, self.free = facts, [x for x in self.symbols if dims.symbols_of(facts.simplify(x)) <= {x}]
        self.least: Sizes = least
        """Positive, where that can be."""
        self.bounds = {x: self.facts.bounds(x) for x in self.symbols}
        self.budget = self._default_budget(given) if budget is None else budget
        if self.elements(self.least) > self.budget:
            raise InputError(
                f"max_elements is {budget}, but the smallest call has a tensor of {self.elements(self.least)}"
            )
        either = [x for x in self._conditions if isinstance(x, dims.AnyOf)][:_MOST_FORKS]
        forks = ([x for x in fork.args if self._solve(ones.items(), (x, *at_least_one))] for fork in either)
        self.forks = [fork for fork in forks if len(fork) > 1]
        """For each condition that positive sizes can meet in several ways, those ways."""

    def near(self, wanted: Sizes, also: Sequence[Condition] = ()) -> Sizes | None:
        """The closest sizes within the budget. A dim gives way to those that come before it in `wanted`."""
        wanted = dict(wanted)
        while (sizes := self._solved(tuple(wanted.items()), tuple(also))) is not None:
            if self.elements(sizes) <= self.budget:
                return sizes
            furthest = max(wanted, key=lambda x: wanted[x] - self.least[x])
            if wanted[furthest] <= self.least[furthest]:
                break
            wanted[furthest] = (wanted[furthest] + self.least[furthest]) // 2
        return None

    def cap(self, symbol: Symbol, others: Sizes) -> int:
        """The greatest size that its bounds and the budget leave it."""
        low, high = self.bounds[symbol]
        sizes = range(low or 0, (self.budget + (low or 0) if high is None else high) + 1)
        first_over = bisect_left(
            sizes, True, key=lambda n: self.elements({**others, symbol: n}) > self.budget
        )
        return sizes[max(first_over - 1, 0)]

    def grain(self, symbol: Symbol) -> int:
        """The distance between its two least sizes: 32 if it must be a multiple of that."""
        above = dims.gt(symbol, least := self.least[symbol])
        found = self._solved(tuple(({symbol: least} | dict(self.least)).items()), (above,))
        return 1 if found is None else found[symbol] - least

    def elements(self, sizes: Sizes) -> int:
        """Those of the largest tensor that is not of a fixed size. An empty dim counts as 1."""
        filled = {symbol: max(size, 1) for symbol, size in sizes.items()}
        return max((abs(dims.evaluate(count, filled)) for count in self._counts), default=0)

    def _solve(
        self, wanted: Iterable[tuple[Symbol, int]], also: Sequence[Condition], **effort: int
    ) -> Sizes | None:
        return find_sizes([*also, *self._conditions], {}, dict(wanted), **effort)

    def _default_budget(self, given: Mapping[Symbol, range]) -> int:
        needs = [_USUAL_BUDGET, _LEAST_GROWTH * self.elements(self.least)]
        for symbol, (_, high) in self.bounds.items():
            if high is not None:
                top = {symbol: high} | {**self.least, symbol: high}
                if symbol in given or self.elements(top) <= _BUDGET_FOR_BOUNDS:
                    needs.append(self.elements(self._solve(top.items(), ()) or self.least))
        return max(needs)


def _conjuncts(conditions: Iterable[Condition]) -> list[Condition]:
    parts = (x.args if isinstance(x, dims.AllOf) else (x,) for x in conditions)
    return [x for part in parts for x in part if x is not dims.TRUE]


def _facts(symbols: Sequence[Symbol], conditions: Sequence[Condition]) -> dims.Facts | None:
    facts = dims.Facts()
    facts.declare(*symbols)
    try:
        for condition in conditions:
            facts.assume(condition)
    except dims.ContradictionError:
        return None
    return facts


def _largest_counts(counts: Iterable[Dim]) -> list[Dim]:
    """Of those that differ by a constant factor, only the largest matters."""
    factors: dict[Dim, int] = {}
    for factor, rest in (count.as_coeff_Mul() for count in counts if not count.is_Integer):
        factors[rest] = max(factors.get(rest, 0), abs(int(factor)))
    return [dims.mul(factor, rest) for rest, factor in factors.items()]
