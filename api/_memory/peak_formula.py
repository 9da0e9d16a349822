"""The greatest of several formulas, written so that a person can read it."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence

from sympy import Symbol

from dimfuse.lowering.arena_size import undominated
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim, Facts
from dimfuse.shapes.dims.polynomials import Polynomial, polynomial

_MOST_TERMS = 12
_SAMPLES = 64


def peak_formula(
    options: Sequence[Dim], conditions: Sequence[Condition], known: Facts, sizes: Mapping[Symbol, int]
) -> tuple[str, list[Condition]]:
    """Text for the greatest option, and the conditions beyond `known` under which it is right.

    If that is too long, it keeps the options that win around `sizes`, on condition that one of them does.
    """
    facts, needed = known.copy(), []
    for condition in dict.fromkeys(conditions):
        if not facts.proves(condition):
            facts.assume(condition)
            needed.append(condition)
    options = undominated(map(facts.simplify, options), facts, sizes)
    kept = list(options)
    if not _is_short(kept):
        winners = (max(options, key=lambda x: dims.evaluate(x, sample)) for sample in _around(sizes))
        kept = list(dict.fromkeys(winners))
        while not _is_short(kept):
            kept.pop()
    needed += (dims.ge(dims.maximum(*kept), option) for option in options if option not in kept)
    common, rests = _factored(kept)
    texts = [f"max({', '.join(dims.to_stored_text(rest.dim) for rest in rests)})"] * (len(kept) > 1)
    return " + ".join([*texts, dims.to_stored_text(common.dim)]), needed


def _factored(options: Sequence[Dim]) -> tuple[Polynomial, list[Polynomial]]:
    """What all options have in common, and the rest of each."""
    sums = [polynomial(option) for option in options]
    common = Polynomial.collect((term, min(x.terms.get(term, 0) for x in sums)) for term in sums[0].terms)
    return common, [x - common for x in sums]


def _is_short(options: Sequence[Dim]) -> bool:
    return sum(len(rest.terms) for rest in _factored(options)[1]) <= _MOST_TERMS


def _around(sizes: Mapping[Symbol, int]) -> Iterator[Mapping[Symbol, int]]:
    yield sizes
    generator = random.Random(0)
    for _ in range(_SAMPLES):
        yield {symbol: math.ceil(size * 2 ** generator.uniform(-2, 6)) for symbol, size in sizes.items()}
