"""`cond` and `while_loop`: control flow on the values of arrays, which a trace cannot follow in Python."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dimfuse._jit.nesting import flatten
from dimfuse._jit.traced_nests import filled, flattened, is_value
from dimfuse.shapes import control, dims, idioms, scopes
from dimfuse.shapes.builder import GraphBuilder, Scope
from dimfuse.shapes.dims import Condition
from dimfuse.shapes.dtypes import BOOL
from dimfuse.shapes.errors import TraceError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.promotion import lift, result_type
from dimfuse.shapes.from_numpy.recording import user_location
from dimfuse.shapes.from_numpy.scalars import Verdict, is_weak
from dimfuse.shapes.from_numpy.tracing import active_builder, adopt
from dimfuse.shapes.graph import Source, Value


def cond(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], /, *operands: Any) -> Any:
    """``if_true(*operands) if predicate else if_false(*operands)``, for a predicate that may be traced.

    Both functions are traced, and one runs. Their results must agree in nesting, types and ranks.
    """
    if not (callable(if_true) and callable(if_false)):
        raise TypeError("cond takes a function for each side; to choose between arrays, use np.where")
    if not isinstance(predicate, Tensor | Verdict):
        return (if_true if predicate else if_false)(*operands)
    builder = predicate.builder
    with builder.at(Source("cond", location=user_location())) as source:
        condition = _condition(builder, predicate)
        if (verdict := builder.context.facts.proves(condition)) is not None:
            return (if_true if verdict else if_false)(*operands)
        then, otherwise = builder.supposing(condition), builder.supposing(dims.negate(condition))
        first: list[Any] = []
        with scopes.nested(builder, then):
            skeleton = flatten(if_true(*operands), is_value, first)
        with scopes.nested(builder, otherwise):
            second = skeleton.leaves_of(if_false(*operands), is_value, f"{source}: the second side's result")
        sides = _side(builder, then, first, second), _side(builder, otherwise, second, first)
        what = f"{source}: the results of the two sides"
        _require_same_types(skeleton.paths("result"), sides[0].outputs, sides[1].outputs, what)
        return filled(builder, skeleton, scopes.branch(builder, condition, *sides))


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], state: Any, /) -> Any:
    """``while condition(state): state = body(state)``, and then the state.

    In a trace, the state must keep its nesting, types and shapes, and Python numbers in it become 0-d arrays.
    """
    builder = active_builder()
    if builder is None:
        while condition(state):
            state = body(state)
        return state
    with builder.at(Source("while_loop", location=user_location())) as source:
        skeleton, initial = flattened(builder, state)

        def nest(values: Sequence[Value]) -> Any:
            return filled(builder, skeleton, values, writable=False)

        enters = _condition(builder, condition(nest(initial)))
        if builder.context.facts.proves(enters) is False:
            return filled(builder, skeleton, initial)
        loop, paths = control.Loop(builder, enters, None), list(skeleton.paths("state"))
        before, final = ([Value(x.type.with_shape(x.shape)) for x in initial] for _ in range(2))
        with scopes.nested(builder, loop.body) as ctx:
            leaves = skeleton.leaves_of(body(nest(before)), is_value, f"{source}: the next state")
            after = [_beside(builder, new, old) for new, old in zip(leaves, before, strict=True)]
            _require_same_types(paths, before, after, f"{source}: the states before and after a turn")
            for path, old, new in zip(paths, before, after, strict=True):
                for axis, sizes in enumerate(zip(old.shape, new.shape, strict=True)):
                    ctx.require_equal(*sizes, what=f"axis {axis} of {path} before and after a turn")
            goes_on = _condition(builder, condition(nest(after)))
        for carried in zip(initial, before, after, final, strict=True):
            loop.carry(*carried)
        loop.close(builder.context.data_size("turns"), goes_on)
        return filled(builder, skeleton, final)


def _condition(builder: GraphBuilder, predicate: Any) -> Condition:
    if isinstance(predicate, Verdict):
        return predicate.condition
    if not isinstance(predicate, Tensor):
        return dims.TRUE if predicate else dims.FALSE
    flag = idioms.cast(builder, adopt(builder, predicate), BOOL)
    for size in flag.shape:
        builder.context.require(dims.eq(size, 1), "the condition must have one element")
    return scopes.condition_of(builder, builder.add("reshape", flag, shape=()) if flag.rank else flag)


def _side(builder: GraphBuilder, scope: Scope, own: Sequence[Any], others: Sequence[Any]) -> control.Side:
    with scopes.nested(builder, scope):
        return control.Side(scope, [_beside(builder, x, other) for x, other in zip(own, others, strict=True)])


def _beside(builder: GraphBuilder, x: Any, other: Any) -> Value:
    """A Python number takes on the type of the value whose place it shares."""
    like = other.dtype if isinstance(other, Value) else other
    return adopt(builder, lift(builder, x, result_type(x, like)) if is_weak(x) else x)


def _require_same_types(
    paths: Iterable[str], first: Sequence[Value], second: Sequence[Value], what: str
) -> None:
    for path, a, b in zip(paths, first, second, strict=True):
        if (a.dtype, a.rank) != (b.dtype, b.rank):
            raise TraceError(f"{what} must have one type and rank, but {path} is {a.type} and {b.type}")
