"""Recurrent layers: one matrix product for the inputs of all steps, and then the recurrence."""

from collections.abc import Sequence

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import INT64
from ...graph import Value
from ...ops.recurrence import CELLS
from ..call import Call
from ..registry import translates
from .cell_activations import cell_activations

_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}


@translates(*_ACTIVATIONS)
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
    activations: Sequence[bytes] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    linear_before_reset: int = 0,
    input_forget: int = 0,
    output_sequence: int = 0,
) -> list[Value]:
    """``[S, B, I] -> [S, directions, B, H]`` and the last states; with `layout`, the batch comes first."""
    steps, batch, features = node.require_rank(x, "the input", 3)
    if layout:
        steps, batch = batch, steps
    both = node.choice(direction, "the direction", "forward", "reverse", "bidirectional") == "bidirectional"
    directions = 2 if both else 1
    hidden = node.require_rank(recurrence, "R", 3)[2] if hidden_size is None else dims.as_dim(hidden_size)
    cell = "gru_reset_after" if linear_before_reset else "lstm_coupled" if input_forget else node.op.lower()
    kind = CELLS[cell]
    gates = dims.mul(hidden, kind.gates)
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
    if node.shapes_only:
        every = [batch, steps, directions, hidden] if layout else [steps, *state]
        return [node.opaque(x.dtype, shape) for shape in (every, state, state)[: node.output_count]]

    builder, needed = node.builder, kind.activations * directions
    names = [name.decode(errors="replace") for name in activations] or _ACTIVATIONS[node.op] * directions
    if len(names) != needed and not (node.op == "RNN" and len(names) == 2):  # Its default lists two.
        raise node.ctx.error(f"{needed} activations are needed, got {len(names)}")
    summed, extras = _biases(node, bias, peepholes, x, (directions, hidden), cell)
    projected = node.emit("matmul", x, _side_by_side(node, weight))
    if summed is not None:
        projected = node.emit("add", projected, node.emit("reshape", summed, shape=projected.shape[2:]))
    projected = node.emit("reshape", projected, shape=(*x.shape[:2], directions, gates))
    firsts = [
        idioms.unsqueeze(builder, idioms.full(builder, state, 0, x.dtype) if given is None else given, [0])
        for given in (first_hidden, first_cell)[: kind.states]
    ]
    packed = node.emit(
        "recurrence",
        idioms.transpose(builder, projected, (1, 2, 0, 3) if layout else (0, 2, 1, 3)),
        recurrence,
        extras,
        idioms.transpose(builder, node.emit("concat", *firsts, axis=0), (0, 2, 1, 3) if layout else range(4)),
        _lengths(node, lengths, steps, batch),
        cell=cell,
        reverse=(False, True) if both else (direction == "reverse",),
        activations=cell_activations(
            node, names[:needed], kind.activations, activation_alpha, activation_beta, clip
        ),
    )
    return _unpacked(node, packed, steps, batch_first=bool(layout))


def _side_by_side(node: Call, weight: Value) -> Value:
    """``[directions, gates, I] -> [I, directions*gates]``."""
    rows = node.emit("reshape", weight, shape=(dims.mul(*weight.shape[:2]), weight.shape[2]))
    return idioms.transpose(node.builder, rows, (1, 0))


def _biases(
    node: Call, bias: Value | None, peepholes: Value | None, x: Value, units: tuple[int, Dim], cell: str
) -> tuple[Value | None, Value]:
    """What is added to the projected input, and the extras of the cell."""
    (directions, hidden), kind = units, CELLS[cell]
    extras = peepholes or idioms.full(node.builder, (directions, dims.mul(hidden, kind.extras)), 0, x.dtype)
    if bias is None:
        return None, extras

    def gates(first: int, count: int) -> Value:
        return node.emit(
            "slice", bias, axis=1, start=dims.mul(hidden, first), step=1, size=dims.mul(hidden, count)
        )

    if node.op != "GRU":
        return node.emit("add", gates(0, kind.gates), gates(kind.gates, kind.gates)), extras
    return node.emit("concat", node.emit("add", gates(0, 2), gates(3, 2)), gates(2, 1), axis=1), gates(5, 1)


def _lengths(node: Call, lengths: Value | None, steps: Dim, batch: Dim) -> Value:
    if lengths is None:
        return idioms.full(node.builder, [batch], steps, INT64)
    # Looking each up among the valid ones makes any other an error.
    return node.emit("gather", node.emit("iota", size=dims.add(steps, 1), dtype=INT64), lengths)


def _unpacked(node: Call, packed: Value, steps: Dim, *, batch_first: bool) -> list[Value]:
    every = node.emit("slice", packed, axis=0, start=0, step=1, size=steps)
    results = [idioms.transpose(node.builder, every, (2, 0, 1, 3) if batch_first else range(4))]
    for k in range(node.output_count - 1):
        last = node.emit("slice", packed, axis=0, start=dims.add(steps, k), step=1, size=1)
        last = node.emit("reshape", last, shape=packed.shape[1:])
        results.append(idioms.transpose(node.builder, last, (1, 0, 2) if batch_first else range(3)))
    return results
