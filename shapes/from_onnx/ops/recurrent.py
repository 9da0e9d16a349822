"""Recurrent layers. They have shape rules only."""

from typing import Any

from ... import dims
from ...graph import Value
from ..call import Call
from ..registry import translates

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@translates(*_GATES)
def recurrent(
    node: Call,
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    first_hidden: Value | None = None,
    first_cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    **cell_options: Any,
) -> list[Value]:
    """``[S, B, I] -> [S, directions, B, H]`` and the last states; with `layout`, the batch comes first."""
    steps, batch, features = node.require_rank(x, "the input", 3)
    if layout:
        steps, batch = batch, steps
    both = node.choice(direction, "the direction", "forward", "reverse", "bidirectional") == "bidirectional"
    directions = 2 if both else 1
    hidden = node.require_rank(recurrence, "R", 3)[2] if hidden_size is None else dims.as_dim(hidden_size)
    gates = dims.mul(hidden, _GATES[node.op])
    state = [batch, directions, hidden] if layout else [directions, batch, hidden]
    node.require_shape(weight, "W", [directions, gates, features])
    node.require_shape(recurrence, "R", [directions, gates, hidden])
    node.require_shape(bias, "B", [directions, dims.mul(gates, 2)])
    node.require_shape(lengths, "the lengths", [batch])
    node.require_shape(first_hidden, "the initial state", state)
    node.require_shape(first_cell, "the initial cell", state)
    node.require_shape(peepholes, "P", [directions, dims.mul(hidden, 3)])
    # onnxruntime aborts the process on these.
    node.require_filled(*{"RNN": (), "LSTM": (batch,), "GRU": x.shape}[node.op], what="the input")
    every = [batch, steps, directions, hidden] if layout else [steps, *state]
    return [node.opaque(x.dtype, shape) for shape in (every, state, state)[: node.output_count]]
