"""The size of an arena in closed form: the greatest of a few formulas, one for each chain of its buffers."""

from collections.abc import Iterable, Mapping
from functools import cache

from sympy import Symbol

from ..shapes import dims
from ..shapes.dims import Dim, Facts
from ..shapes.dims.nodes import Formula
from .host import HostProgram


def spelled_out(formula: Formula, definitions: Mapping[Symbol, Dim]) -> Formula:
    """`formula` without the symbols that lowering made up."""
    for symbol, meaning in reversed(list(definitions.items())):
        formula = dims.substitute(formula, {symbol: meaning})
    return formula


def arena_heights(program: HostProgram, facts: Facts, example: Mapping[Symbol, int]) -> list[Dim]:
    """Formulas of the input dims. Wherever `facts` hold, the greatest is `program.arena.nbytes`."""
    levels = program.arena.definitions

    @cache
    def options(height: Dim) -> tuple[Dim, ...]:
        if isinstance(height, dims.Max):
            return undominated((option for part in height.args for option in options(part)), facts, example)
        for level in dims.symbols_of(height) & levels.keys():  # There is one at most.
            rise = spelled_out(dims.sub(height, level), program.definitions)
            return tuple(dims.add(option, rise) for option in options(levels[level]))
        return (spelled_out(height, program.definitions),)

    for level in levels.values():  # From the bottom up, which keeps the recursion shallow.
        options(level)
    return list(options(program.arena.nbytes))


def undominated(options: Iterable[Dim], facts: Facts, example: Mapping[Symbol, int]) -> tuple[Dim, ...]:
    """Those that are not provably at most another. `example` has sizes at which the facts hold."""
    kept: list[Dim] = []
    for option in sorted(dict.fromkeys(options), key=lambda option: -dims.evaluate(option, example)):
        if not any(facts.proves(dims.le(option, other)) for other in kept):
            kept.append(option)
    return tuple(kept)
