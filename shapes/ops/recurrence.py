"""Recurrent cells: the part of an LSTM, a GRU or a plain RNN that must run step by step."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import dims
from ..context import ShapeContext
from ..dtypes import FLOATS, INTEGERS, Array
from ..registry import evaluation, infer_symbolic_shape, op_named
from ..tensor import TensorType
from .numerics import widen

T = TypeVar("T")

Activation = str | float | tuple[Any, ...]
"""A function of one float: `ARGUMENT`, a number, or an elementwise op's name and then its operands."""
ARGUMENT = "x"


class Cell(NamedTuple):
    """How many of each thing a hidden unit has."""

    gates: int
    states: int
    extras: int
    activations: int


CELLS = {
    "rnn": Cell(gates=1, states=1, extras=0, activations=1),
    "gru": Cell(gates=3, states=1, extras=1, activations=2),
    "gru_reset_after": Cell(gates=3, states=1, extras=1, activations=2),
    "lstm": Cell(gates=4, states=2, extras=3, activations=3),
    "lstm_coupled": Cell(gates=4, states=2, extras=3, activations=3),
}
"""Gates are in ONNX's order. The extras are a GRU's recurrent bias of the candidate, or peepholes."""


def activate(activation: Activation, x: T, constant: Callable[[float], T], apply: Callable[..., T]) -> T:
    """`activation` of `x`, given how to make a constant and how to ``apply(op, *operands)``."""
    if not isinstance(activation, tuple):
        return x if isinstance(activation, str) else constant(activation)
    op, *operands = activation
    return apply(op, *(activate(operand, x, constant, apply) for operand in operands))


@infer_symbolic_shape("recurrence")
def recurrence(
    ctx: ShapeContext,
    projected: TensorType,
    weight: TensorType,
    extras: TensorType,
    first: TensorType,
    lengths: TensorType,
    *,
    cell: str,
    reverse: tuple[bool, ...],
    activations: tuple[tuple[Activation, ...], ...],
) -> TensorType:
    """``[S, D, B, gates*H], [D, gates*H, H], [D, extras*H], [states, D, B, H], [B] -> [S+states, D, B, H]``.

    The result has the hidden state after each step, and then the last states. `reverse` and `activations`
    have an entry for each of the D directions. A sample takes as many steps as its length, which is at most
    S; its other hidden states are 0, and so are its last states if it takes none.
    """
    kind, directions = CELLS[cell], len(reverse)
    ctx.common_dtype(projected, weight, extras, first, among=FLOATS)
    ctx.common_dtype(lengths, among=INTEGERS)
    steps, (batch, hidden) = projected.shape[0], first.shape[2:]
    gates = dims.mul(hidden, kind.gates)
    for operand, what, shape in (
        (projected, "the projected input", (steps, directions, batch, gates)),
        (weight, "the weight", (directions, gates, hidden)),
        (extras, "the extras", (directions, dims.mul(hidden, kind.extras))),
        (first, "the first states", (kind.states, directions, batch, hidden)),
        (lengths, "the lengths", (batch,)),
    ):
        for axis, (want, got) in enumerate(zip(shape, operand.shape, strict=True)):
            ctx.require_equal(want, got, what=f"the size expected and axis {axis} of {what}")
    return first.with_dim(0, dims.add(steps, kind.states))


@evaluation("recurrence")
def _recurrence(
    projected: Array,
    weight: Array,
    extras: Array,
    first: Array,
    lengths: Array,
    *,
    cell: str,
    reverse: tuple[bool, ...],
    activations: tuple[tuple[Activation, ...], ...],
) -> Array:
    steps = len(projected)
    result = np.zeros((steps + len(first), *first.shape[1:]), first.dtype)
    for direction, backwards in enumerate(reverse):
        functions = [partial(_activated, activation) for activation in activations[direction]]
        matrix, extra, states = (
            widen(weight[direction]).T,
            widen(extras[direction]),
            widen(first[:, direction]),
        )
        states = states.copy()
        for step in range(steps):
            live = np.flatnonzero(lengths > step)
            times = lengths[live] - 1 - step if backwards else step
            x = widen(projected[times, direction, live])
            states[:, live] = _step(cell, x, matrix, extra, states[:, live], functions)
            result[times, direction, live] = states[0, live]
        result[steps:, direction] = np.where((lengths > 0)[:, None], states, 0)
    return result


def _activated(activation: Activation, x: Array) -> Array:
    def apply(op: str, *operands: Array) -> Array:
        return op_named(op).evaluate(*operands)

    return activate(activation, x, partial(np.asarray, dtype=x.dtype), apply)


def _step(
    cell: str,
    x: Array,
    matrix: Array,
    extra: Array,
    states: Array,
    functions: Sequence[Callable[[Any], Array]],
) -> list[Any]:
    hidden = states[0]
    if cell == "rnn":
        return [functions[0](x + hidden @ matrix)]
    if cell in ("gru", "gru_reset_after"):
        (f, g), split = functions, 2 * len(matrix)
        update, reset = np.split(f(x[:, :split] + hidden @ matrix[:, :split]), 2, axis=1)
        if cell == "gru":
            recalled = (reset * hidden) @ matrix[:, split:] + extra
        else:
            recalled = reset * (hidden @ matrix[:, split:] + extra)
        return [(1 - update) * g(x[:, split:] + recalled) + update * hidden]
    (f, g, h), (peep_in, peep_out, peep_forget) = functions, np.split(extra, 3)
    enter, leave, forget, candidate = np.split(x + hidden @ matrix, 4, axis=1)
    enter = f(enter + peep_in * states[1])
    forget = 1 - enter if cell == "lstm_coupled" else f(forget + peep_forget * states[1])
    memory = forget * states[1] + enter * g(candidate)
    return [f(leave + peep_out * memory) * h(memory), memory]
