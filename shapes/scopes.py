"""Branches and loop bodies in a traced program, where an example call settles what the facts leave open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from . import control, dims
from .builder import GraphBuilder, Scope
from .context import ShapeContext
from .dims import Condition, Dim
from .graph import Value


@contextmanager
def nested(builder: GraphBuilder, scope: Scope) -> Iterator[ShapeContext]:
    """`builder.inside(scope)`. Guards choose a whole graph, so those of the block move out of it."""
    with builder.inside(scope) as inner:
        yield inner
    for guard in inner.guards:
        with builder.at(guard.source):
            builder.context.decide(guard.condition)
    inner.guards.clear()


def condition_of(builder: GraphBuilder, flag: Value) -> Condition:
    """That a 0-d bool is true. It is read back, unless it is a formula of sizes."""
    if flag.type.contents is not None:
        return dims.ne(flag.type.contents.item(), 0)
    symbol = builder.context.data_size("flag", high=1)
    builder.read_back(flag, symbol)
    return dims.ne(symbol, 0)


def branch(
    builder: GraphBuilder, condition: Condition, then: control.Side, otherwise: control.Side
) -> Sequence[Value]:
    """The results of a branch whose sides agree in types and ranks."""
    size = partial(_either_size, builder.context)
    results = [
        Value(a.type.with_shape(tuple(map(size, a.shape, b.shape))))
        for a, b in zip(then.outputs, otherwise.outputs, strict=True)
    ]
    control.branch(builder, condition, then, otherwise, results)
    return results


def _either_size(ctx: ShapeContext, a: Dim, b: Dim) -> Dim:
    """Sizes that are equal in the example are meant to be. A data size would cut all that follows apart."""
    equal = dims.eq(a, b)
    if a == b or (not dims.depends_on_data(equal) and ctx.decide(equal)):
        return ctx.simplify(a)
    return ctx.data_size("branch")
