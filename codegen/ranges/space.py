"""The calls that a graph accepts within some ranges of sizes."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache

import numpy as np
from sympy import Symbol

from ...shapes import dims
from ...shapes.dims import Condition, Dim, Facts
from ...shapes.errors import InputError
from ...shapes.graph import Graph
from ...shapes.search import TYPICAL_SIZE, find_sizes
from ...shapes.signature import Argument
from .expressions import Points, folded, size
from .formulas import Formulas
from .region import Region

LARGEST_SIZE = 2**40
_SPREAD = 32

Ranges = Mapping[Symbol, range]
"""A dim that is left out has every size that the model accepts."""


class Space:
    """Raises `InputError` if it finds no call."""

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        self.symbols = input_dims(graph)
        self.facts = cache(self._facts)
        """What is known where some conditions hold. None if they cannot."""
        self._graph, self._ranges = graph, ranges
        stated = [*graph.assumptions, *graph.constraints, *graph.guards]
        stated = [x for x in stated if dims.symbols_of(x.condition) <= set(self.symbols)]
        self._conditions = [*(within(*x) for x in ranges.items()), *(x.condition for x in stated)]
        sizes = None if self.facts(()) is None else self._search(())
        if sizes is None:
            needs = "; ".join(map(str, stated))
            raise InputError(f"found no sizes in these ranges that the model accepts: it needs {needs}")
        self._formulas, self.whole = self._region((), self._column(sizes), {}, ())

    def example(self, conditions: tuple[Condition, ...]) -> dict[Symbol, int] | None:
        """A call that meets `conditions`, if one can be found."""
        if (points := self._known(conditions)).shape[1]:
            return self.sizes(points[:, np.abs(points - TYPICAL_SIZE).sum(axis=0).argmin()])
        return self._search(conditions) if self.may_have(conditions) else None

    def may_have(self, conditions: tuple[Condition, ...]) -> bool:
        """Whether calls that meet `conditions` may have escaped `whole`."""
        return not self.whole.is_listed and self.facts(conditions) is not None

    def spread(self) -> list[dict[Symbol, int]]:
        """A few calls, from the smallest to the largest."""
        points = self.whole.points
        order = points.clip(1).prod(axis=0, dtype=float).argsort(kind="stable")
        ranks = np.unique(np.geomspace(1, len(order), _SPREAD).round().astype(int)) - 1
        return list(map(self.sizes, points[:, order[ranks]].T))

    def sizes(self, point: Points) -> dict[Symbol, int]:
        return dict(zip(self.symbols, point.tolist(), strict=True))

    def part(
        self,
        guards: tuple[Condition, ...],
        example: Mapping[Symbol, int],
        definitions: Mapping[Symbol, Dim],
        tensor_bytes: Iterable[Dim],
    ) -> tuple[Formulas, Region]:
        """The calls that pass `guards`, as `example` does, and what formulas are at those."""
        seeds = np.hstack([self._column(example), self._known(guards)])
        return self._region(guards, seeds, definitions, tensor_bytes)

    def _facts(self, conditions: tuple[Condition, ...]) -> Facts | None:
        """Cases share the start of their guards, and so the prover's work."""
        if not conditions:
            facts = Facts()
            facts.declare(*self.symbols)
        elif earlier := self.facts(conditions[:-1]):
            facts = earlier.copy()
        else:
            return None
        try:
            for condition in conditions[-1:] or self._conditions:
                facts.assume(condition)
        except dims.ContradictionError:
            return None
        return facts

    def _known(self, conditions: Iterable[Condition]) -> Points:
        return self.whole.where(folded("min", [1, *map(self._formulas, conditions)])).points

    def _search(self, conditions: Sequence[Condition]) -> dict[Symbol, int] | None:
        return find_sizes([*conditions, *self._conditions], {}, dict.fromkeys(self.symbols, TYPICAL_SIZE))

    def _column(self, sizes: Mapping[Symbol, int]) -> Points:
        return np.array([sizes[symbol] for symbol in self.symbols], np.int64)[:, None]

    def _region(
        self,
        guards: tuple[Condition, ...],
        seeds: Points,
        definitions: Mapping[Symbol, Dim],
        tensor_bytes: Iterable[Dim],
    ) -> tuple[Formulas, Region]:
        facts = self.facts(guards)
        assert facts is not None
        bounds = [allowed(facts, symbol, self._ranges) for symbol in self.symbols]
        formulas = Formulas({x: size(k, bounds[k]) for k, x in enumerate(self.symbols)})
        for symbol, formula in definitions.items():
            formulas.define(symbol, formulas(formula))
        plain = list(map(facts.simplify, self.symbols))
        free = {symbol for symbol, dim in zip(self.symbols, plain, strict=True) if dim == symbol}
        tied = {
            k: dim for k, dim in enumerate(plain) if dim != self.symbols[k] and dims.symbols_of(dim) <= free
        }
        tensors = dict.fromkeys([*tensor_bytes, *(x.type.size for x in self._graph.inputs)])
        region = Region(
            bounds=bounds,
            derived={position: formulas(dim) for position, dim in tied.items()},
            largest_tensor=folded("max", [0, *map(formulas, tensors)]),
            conditions=tuple(map(formulas, (*guards, *self._conditions))),
            points=seeds,
        )
        return formulas, region.filled()


def within(symbol: Symbol, sizes: range) -> Condition:
    is_on_step = dims.eq(dims.mod(symbol, sizes.step), sizes.start % sizes.step)
    return dims.all_of(dims.ge(symbol, sizes[0]), dims.le(symbol, sizes[-1]), is_on_step)


def allowed(facts: Facts, symbol: Symbol, ranges: Ranges) -> range:
    """The sizes in its range that lie within its bounds."""
    low, high = facts.bounds(symbol)
    least = -LARGEST_SIZE if low is None else low
    given = ranges.get(symbol, range(least, max(least, LARGEST_SIZE) + 1))
    start = max(given[0], least + (given[0] - least) % given.step)
    return range(
        start, max(start, min(given[-1], LARGEST_SIZE, given[-1] if high is None else high)) + 1, given.step
    )


def input_dims(graph: Graph) -> list[Symbol]:
    contents = [x.type.contents.item() for x in graph.inputs if x.type.contents is not None]
    used = [*(dim for x in graph.inputs for dim in x.shape), *contents]
    return list(dict.fromkeys(x for dim in used for x in sorted(dims.symbols_of(dim), key=dims.to_text)))


def dense_arguments(
    graph: Graph, sizes: Mapping[Symbol, int], by_value: Container[int] = ()
) -> list[Argument]:
    """Row-major and aligned. `by_value` has the positions of host scalars."""
    arguments = []
    for position, x in enumerate(graph.inputs):
        argument = Argument.contiguous(x.dtype, tuple(dims.evaluate(dim, sizes) for dim in x.shape))
        if x.type.contents is not None:
            integer = dims.evaluate(x.type.contents.item(), sizes)
            argument = argument._replace(by_value=True, integer=integer, weak=True)
        arguments.append(argument._replace(by_value=True) if position in by_value else argument)
    return arguments
