"""Matches the arguments of one call with a graph's inputs, and checks its conditions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sympy import Symbol

from . import dims
from .dims import Condition, Dim
from .errors import InputError, UnsupportedError
from .graph import Graph
from .signature import Argument


class _Use(NamedTuple):
    """A formula in an input's type, and the number that the call has in its place."""

    formula: Dim
    size: int
    place: str


def bind(graph: Graph, arguments: Sequence[Argument]) -> dict[Symbol, int]:
    """The size of every input dim. Raises `InputError` if the graph cannot run on `arguments`."""
    sizes = _match(graph, arguments)
    # Constraints were derived under the assumptions, so they say nothing where one is broken.
    for verb, conditions in (("assumes", graph.assumptions), ("requires", graph.constraints)):
        for constraint in conditions:
            if not constraint.on_data and _verdict(constraint.condition, sizes) is False:
                raise InputError(constraint.explain_failure(sizes, verb))
    return sizes


def guards_hold(graph: Graph, arguments: Sequence[Argument]) -> bool:
    """Whether `graph` is the one for this call. Its constraints may still refuse the call."""
    try:
        sizes = _match(graph, arguments)
    except InputError:
        return False
    return all(_verdict(guard.condition, sizes) for guard in graph.guards)


def _verdict(condition: Condition, sizes: Mapping[Symbol, int]) -> bool | None:
    """None for a division by 0, which another condition of the graph rules out and will report."""
    try:
        return dims.holds(condition, sizes)
    except ZeroDivisionError:
        return None


def _match(graph: Graph, arguments: Sequence[Argument]) -> dict[Symbol, int]:
    uses = list(_uses(graph, arguments))
    sizes: dict[Symbol, int] = {}
    places: dict[Symbol, str] = {}
    pending = sorted(uses, key=lambda use: not use.formula.is_Symbol)
    while pending:
        use = next((use for use in pending if len(_unknown(use, sizes)) <= 1), None)
        if use is None:
            raise UnsupportedError(f"{pending[0].place} is {pending[0].formula}, which cannot be solved")
        pending.remove(use)
        for symbol in _unknown(use, sizes):
            sizes[symbol], places[symbol] = _solve(use, symbol, sizes), use.place
        if dims.evaluate(use.formula, sizes) != use.size:
            origins = "".join(
                f"; {dims.to_text(symbol)} = {sizes[symbol]} by {places[symbol]}"
                for symbol in sorted(dims.symbols_of(use.formula), key=dims.to_text)
            )
            raise InputError(f"{use.place} must be {dims.to_text(use.formula)}, got {use.size}{origins}")
    return sizes


def _unknown(use: _Use, sizes: Mapping[Symbol, int]) -> list[Symbol]:
    return [symbol for symbol in dims.symbols_of(use.formula) if symbol not in sizes]


def _uses(graph: Graph, arguments: Sequence[Argument]) -> Iterator[_Use]:
    if len(arguments) != len(graph.inputs):
        raise InputError(f"expected {len(graph.inputs)} arguments, got {len(arguments)}")
    for value, argument in zip(graph.inputs, arguments, strict=True):
        name = f"input {value.name!r}"
        if argument.dtype != value.dtype or len(argument.shape) != value.rank:
            raise InputError(f"{name} must be {value.type}, got {argument.dtype.name}{list(argument.shape)}")
        for axis, (dim, size) in enumerate(zip(value.shape, argument.shape, strict=True)):
            yield _Use(dim, size, f"axis {axis} of {name}")
        if value.type.contents is not None:
            if argument.integer is None:
                raise InputError(f"{name} must be a Python integer")
            yield _Use(value.type.contents.item(), argument.integer, name)


def _solve(use: _Use, symbol: Symbol, sizes: Mapping[Symbol, int]) -> int:
    """The value of the one unknown symbol in a formula that is linear in it."""
    if use.formula == symbol:
        candidate, remainder = use.size, 0
    else:
        formula = dims.substitute(use.formula, sizes)
        offset = dims.substitute(formula, {symbol: 0})
        slope = dims.exact_quotient(dims.sub(formula, offset), symbol)
        if slope is None or not slope.is_Integer or slope == 0:
            raise UnsupportedError(f"{use.place} is {dims.to_text(use.formula)}, which cannot be solved")
        candidate, remainder = divmod(use.size - int(offset), int(slope))
    if remainder or (candidate < 0 and symbol.is_nonnegative):
        raise InputError(f"{use.place} must be {dims.to_text(use.formula)}, which cannot be {use.size}")
    return candidate
