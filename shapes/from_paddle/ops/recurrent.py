"""Stacks of recurrent layers. Each layer is one of ONNX's, with its gates in another order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import dims, idioms
from ...graph import Value
from ..call import Call
from ..registry import translates


class _Mode(NamedTuple):
    op: str
    gates: tuple[int, ...]  # Paddle's place for each of ONNX's.
    states: int = 1
    activation: bytes | None = None


_MODES = {
    "LSTM": _Mode("LSTM", (0, 3, 1, 2), states=2),
    "GRU": _Mode("GRU", (1, 0, 2)),
    "RNN_TANH": _Mode("RNN", (0,)),
    "RNN_RELU": _Mode("RNN", (0,), activation=b"Relu"),
}


@translates("rnn")
def rnn(
    node: Call,
    x: Value,
    pre_state: list[Value],
    weight_list: list[Value],
    sequence_length: Value | None,
    dropout_state: Any = None,
    *,
    mode: str,
    hidden_size: int,
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0,
    is_test: bool = False,
) -> tuple[Value, Any, list[Value]]:
    """``[S, B, I] -> [S, B, directions*H]``, and the last states as ``[layers*directions, B, H]``.

    `weight_list` has two matrices for each layer and direction, and after all those, their biases.
    """
    kind, directions = _MODES[node.choice(mode, "the mode", *_MODES)], 1 + is_bidirec
    cells, (steps, batch, _) = num_layers * directions, node.require_rank(x, "the input", 3)
    if cells < 1 or len(weight_list) not in (2 * cells, 4 * cells) or len(pre_state) != kind.states:
        raise node.ctx.error(
            f"{cells} {mode} cells cannot take {len(weight_list)} weights and {len(pre_state)} states"
        )
    if dropout_prob and num_layers > 1 and not is_test:
        raise node.ctx.unsupported("dropout between layers is not supported; export the model in eval mode")
    for state in pre_state:
        node.require_shape(state, "a state", [cells, batch, hidden_size])
    matrices, biases, lasts = weight_list[: 2 * cells], weight_list[2 * cells :], []
    for first in range(0, cells, directions):
        inner, outer = (slice(2 * first + k, 2 * (first + directions), 2) for k in (0, 1))
        bias = [_stacked(node, biases[part], kind, hidden_size) for part in (inner, outer) if biases]
        every, *last = node.onnx(
            kind.op,
            x,
            *(_stacked(node, matrices[part], kind, hidden_size) for part in (inner, outer)),
            node.emit("concat", *bias, axis=1) if bias else None,
            sequence_length,
            *(idioms.slice_axis(node.builder, state, 0, first, first + directions) for state in pre_state),
            outputs=1 + kind.states,
            hidden_size=hidden_size,
            direction="bidirectional" if is_bidirec else "forward",
            activations=[kind.activation] * directions if kind.activation else (),
            linear_before_reset=kind.op == "GRU",
        )
        every = idioms.transpose(node.builder, every, [0, 2, 1, 3])
        x = node.emit("reshape", every, shape=[steps, batch, dims.mul(directions, hidden_size)])
        lasts.append(last)
    states = [node.emit("concat", *layers, axis=0) for layers in zip(*lasts, strict=True)]
    if sequence_length is not None:  # A sample without steps keeps its first states.
        idle = idioms.unsqueeze(node.builder, node.emit("eq", sequence_length, 0), [1])
        states = [node.emit("where", idle, *pair) for pair in zip(pre_state, states, strict=True)]
    return x, dropout_state, states


def _stacked(node: Call, parameters: Sequence[Value], kind: _Mode, hidden: int) -> Value:
    """One parameter of all directions, with its gates in ONNX's order."""
    for parameter in parameters:
        rows = node.require_rank(parameter, "a weight", 1, 2)[0]
        node.ctx.require_equal(rows, len(kind.gates) * hidden, what="the rows of a weight and of the gates")
    gates = [
        node.emit("slice", parameter, axis=0, start=gate * hidden, step=1, size=hidden)
        for parameter in parameters
        for gate in kind.gates
    ]
    joined = node.emit("concat", *gates, axis=0)
    return node.emit("reshape", joined, shape=[len(parameters), *parameters[0].shape])
