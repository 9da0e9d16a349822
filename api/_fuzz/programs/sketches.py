"""Programs of about one kernel, which take arrays of any sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import TypeAlias

import numpy as np

from dimfuse.shapes.dtypes import BFLOAT16, FLOATS
from dimfuse.testing import Program
from dimfuse.testing._choices import Choices, layout
from dimfuse.testing._samples import Layout, Sampled

Sizes: TypeAlias = tuple[int, ...]

_TYPES = (*["float32"] * 5, "float16", "float16", BFLOAT16.name, "float64", "int32", "int8", "uint8", "int64")
_ROUNDS = "  # rounds"
# `x` is exact, `a` is the axis to work along, `others` are the rest, and `outer` are all but the last.
_FOR_ANY_TYPE = (
    ["{x} * 2"],
    ["{x}.swapaxes(-1, -2) * 2", "{x} + 1"],
    ["{x}.swapaxes(-1, -2).reshape(-1)"],
    ["np.concatenate([{x}, {x}[..., 1:]], -1)"],
    ["{x}.sum({a})"],
    ["{x}.min({a})", "{x}.argmax({a})"],
    ["{x} - {x}.max({a}, keepdims=True)"],
    ["{x} * 2", "{x}.sum({a})"],
    ["{x}.sum({a})", "{x}.sum({others})"],
    ["{x}.max({a})", "{x}[..., :-1].sum({a})"],
    ["{x} - {x}.max(-1, keepdims=True)", "{x}.sum({outer})"],
    ["{x}.sum(-1)", "{x}.sum({outer})", "abs({x}).sum({outer})"],
    ["np.cumsum({x}, {a})"],
    ["np.sort({x}, {a})"],
    ["ops.argsort({x}, {a}, descending=True)"],
    ["np.flip({x}, {a}) + np.roll({x}, 3, {a})"],
    ["np.take({x}, ops.arange({x}.shape[{a}]) // 2, {a})"],
    ["({x} > 3).any({a})", "{x}.max()"],
)
# The states of a reduction must also merge where they hold an infinity, as in a masked row, or a NaN.
_MASKED = "np.where({x} > 2, {x}, -np.inf)"
_SPIKED = "np.where(({x} == 4) & (np.roll({x}, 1, -1) > 3), np.nan, {x})"
_FOR_FLOATS = (
    ["ops.softmax({x}, {a})"],
    ["ops.log_softmax({x}, {a})"],
    ["ops.layer_norm({x}, {a}, epsilon=0.5)"],
    ["ops.rms_norm({x}, {a}, epsilon=0.5)", "{x}.mean({others})"],
    ["np.var({x}, {a})", "ops.logsumexp({x}, {a})"],
    ["ops.layer_norm(abs({x} - {x}.mean({a}, keepdims=True)), {a}, epsilon=0.5)"],
    ["ops.layer_norm({x}, epsilon=0.5)", "{x}.sum({outer})"],
    [f"ops.softmax({_MASKED}, {{a}})"],
    [f"ops.logsumexp({_MASKED}, {{a}})", f"{_MASKED}.argmin({{a}})"],
    [f"{_SPIKED}.max({{a}})", f"{_SPIKED}.argmax({{a}})"],
    [f"np.sort({_SPIKED}, {{a}})"],
)


@dataclass(frozen=True)
class Sketch:
    source: str
    rank: int
    inputs: tuple[Sampled, ...]  # A shape holds the number of each axis among the sizes, or -1 for a 1.

    def call(self, sizes: Sizes) -> list[Sampled]:
        return [replace(x, shape=tuple((*sizes, 1)[axis] for axis in x.shape)) for x in self.inputs]

    def program(self, calls: Sequence[Sizes]) -> Program:
        return Program(self.source, list(map(self.call, calls)))


def random_sketch(chance: Random) -> Sketch:
    rank, dtype = chance.choice([2, 2, 2, 3]), np.dtype(chance.choice(_TYPES))
    axes = tuple(range(rank))
    inputs = [Sampled(axes, dtype, chance.randrange(99), layout=_layout(chance, rank))]
    lines = []
    if chance.random() < 0.5:  # A second operand, which may be broadcast, or lie in memory in another way.
        own = tuple(chance.choice([axis, axis, -1]) for axis in axes)
        other = dtype if chance.random() < 0.8 else np.dtype("float32" if dtype in FLOATS else "int32")
        inputs.append(Sampled(own, other, chance.randrange(99), layout=_layout(chance, rank)))
        lines.append(chance.choice(["v0 + v1", "np.maximum(v0, v1)", "np.where(v1 > 0, v0, v1)"]))
    along = chance.choice([*axes, rank - 1])
    others = axes[:along] + axes[along + 1 :]
    names = {"x": f"v{len(inputs) + len(lines) - 1}", "a": along, "others": others, "outer": axes[:-1]}
    rounds = dtype in FLOATS and chance.random() < 0.5
    results = [
        text.format(**names) + _ROUNDS * rounds
        for text in chance.choice(_FOR_FLOATS if rounds else _FOR_ANY_TYPE)
    ]
    body = [f"v{k} = {line}" for k, line in enumerate([*lines, *results], len(inputs))]
    head = f"def program({', '.join(f'v{k}' for k in range(len(inputs)))}):"
    tail = f"return [{', '.join(line.split()[0] for line in body[len(lines) :])}]"
    return Sketch("\n    ".join([head, *body, tail]), rank, tuple(inputs))


def _layout(chance: Random, rank: int) -> Layout:
    transposed = Layout(order=(*range(rank - 2), rank - 1, rank - 2))
    return chance.choice([Layout(), transposed, *[layout(Choices(chance), rank, broadcasts=True)] * 4])
