"""`if` and `while`, as ONNX's If and Loop. What their bodies change in place is passed on as results are."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from .. import idioms
from ..dtypes import BOOL
from ..errors import ModelError
from ..from_onnx.flow.branches import condition_of, if_
from ..from_onnx.flow.loops import loop
from ..from_onnx.flow.registry import Body
from ..from_onnx.values import SequenceValue
from ..frontend import Unknown
from ..graph import Value
from .blocks import Block, Step
from .call import Call
from .decoding import Declared


class Surroundings(NamedTuple):
    """The region that the op lies in."""

    scope: Mapping[str, Any]
    live: Collection[str]
    enter: Callable[[Block, Sequence[Any]], list[Any]]  # Translates a body, under the facts of the moment.


def branch(node: Call, step: Step, around: Surroundings) -> Sequence[Any]:
    if len(step.inputs) != 1 or len(step.bodies) != 2:
        raise ModelError(f"{node.ctx.source} must have a condition and two regions")
    sides = (replace(side, outputs=(*side.outputs, *step.overwrites)) for side in step.bodies)
    then, otherwise = (Body(side, partial(_passed, node, around, side)) for side in sides)
    return if_(node, _test(node, around.scope.get(step.inputs[0])), then_branch=then, else_branch=otherwise)


def while_(node: Call, step: Step, around: Surroundings) -> Sequence[Any]:
    counts = [(len(body.inputs) + 1, len(body.outputs)) for body in step.bodies]
    if counts != [(len(step.inputs),) * 2] or len(step.outputs) + 1 != len(step.inputs) or "" in step.inputs:
        raise ModelError(f"{node.ctx.source} must have one region, which takes and yields each of its states")
    (body,) = step.bodies
    test, *states = (around.scope[name] for name in (*step.inputs, *step.overwrites))
    test = _test(node, test)
    placeholders = _placeholders(step, states, around.live)
    unread = {position for position in placeholders if step.outputs[position] not in around.live}
    for position, wanted in placeholders.items():
        states[position] = idioms.full(node.builder, [max(size, 0) for size in wanted.shape], 0, wanted.dtype)
    if len(unread) < len(placeholders) and isinstance(test, Value):
        enters = condition_of(replace(node, shapes_only=False), test)  # Which names one that is data.
        assert enters is not None
        node.ctx.assume(enters, "there is a turn: without one, a variable of the loop has no value")
        test = node.builder.constant(True, BOOL)
    # ONNX's body is given the turn and the condition too.
    body = replace(
        body, inputs=("", "", *body.inputs, *step.overwrites), outputs=(*body.outputs, *step.overwrites)
    )
    finals = loop(
        node, None, test, *_carried(node, states), body=Body(body, partial(_passed, node, around, body))
    )
    return [None if position in unread else x for position, x in enumerate(finals)]


RULES = {"if": branch, "while": while_}


def _placeholders(step: Step, states: Sequence[Any], live: Collection[str]) -> dict[int, Declared]:
    """A variable that is first assigned inside a Python loop starts as a tensor of some other type."""
    (body,) = step.bodies
    types = {name: x for inner in body.steps for name, x in zip(inner.outputs, inner.types, strict=False)}
    found = {}
    for position, (argument, state, result) in enumerate(
        zip(body.inputs, states, body.outputs[1:], strict=False)
    ):
        wanted = types.get(result)
        if argument in live or not wanted or wanted.is_array or not isinstance(state, Value):
            continue
        if (state.dtype, state.rank) != (wanted.dtype, len(wanted.shape)):
            found[position] = wanted
    return found


def _test(node: Call, given: Any) -> Value | Unknown:
    if not isinstance(given, Value | Unknown):
        raise ModelError(f"{node.ctx.source}: its condition must be a tensor")
    return given


def _passed(node: Call, around: Surroundings, body: Block, arguments: Sequence[Any]) -> list[Any]:
    return _carried(node, around.enter(body, arguments))


def _carried(node: Call, items: Sequence[Any]) -> list[Any]:
    refusal = Unknown(f"{node.ctx.source}: only tensors and tensor arrays can pass through it")
    return [x if isinstance(x, Value | SequenceValue | Unknown) else refusal for x in items]
