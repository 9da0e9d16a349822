"""A routine's nests as lambdas that move a vector along their last axis.

Each takes an index for the other axes, then the vector's `Span`, and then an array of its lanes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...lowering.ir import Expr, Given, Term, walk
from ...lowering.kernel import Nest
from ...lowering.lanes import Lanes
from ...lowering.ordered.nests import value_of
from ...lowering.schedules.vectors import Vectorization
from .scope import Scope
from .vector import Vector


def define_reader(scope: Scope, name: str, nest: Nest, how: Vectorization) -> None:
    """It fills the lanes with the value of `nest`."""
    with _function(scope, name, nest, how, "auto& lanes") as vector:
        (found,) = _evaluate(vector, [value_of(nest)])
        scope.out.line(f"EACH(l, {how.width}) lanes[l] = {found}[l];")


def define_writer(scope: Scope, name: str, nest: Nest, how: Vectorization) -> None:
    """It runs the stores of `nest`, with the lanes as their given value."""
    with _function(scope, name, nest, how, "const auto& lanes") as vector:
        values = _evaluate(vector, [store.value for store in nest.stores])
        for store, found in zip(nest.stores, values, strict=True):
            vector.store(store, found)


@contextmanager
def _function(scope: Scope, name: str, nest: Nest, how: Vectorization, lanes: str) -> Iterator[Vector]:
    *others, axis = nest.axes
    names: dict[Term, str] = {other: f"row{k}" for k, other in enumerate(others)}
    parameters = [*(f"Index {index}" for index in names.values()), f"Span<{how.width}, Index> v", lanes]
    givens = [term for term in walk(nest.terms) if isinstance(term, Given)]
    inner = Scope(scope.out, {**names, axis: "v.at", **dict.fromkeys(givens, "lanes[0]")})
    with scope.out.block(f"const auto {name} = [&]({', '.join(parameters)})", ";"):
        yield Vector(inner, "v", Lanes(axis), how, dict.fromkeys(givens, "lanes[l]"))


def _evaluate(vector: Vector, values: Sequence[Expr]) -> list[str]:
    """The arrays that hold the lanes of `values`."""
    sources = {source: vector.declare(source, "x") for source in vector.lanes.sources(values)}
    for source, array in sources.items():
        vector.fetch(source, array)
    vector.mend(sources)
    results = {value: vector.declare(value, "y") for value in dict.fromkeys(values) if value not in sources}
    if results:
        vector.compute(results, dict(sources.items()))
    return [(sources | results)[value] for value in values]
