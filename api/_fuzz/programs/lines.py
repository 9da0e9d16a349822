"""The programs of `dimfuse.testing`, with rarer types and kinds of line than a user's tests could bear."""

from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from dimfuse.testing import Program
from dimfuse.testing._choices import Choices, NoChoiceError
from dimfuse.testing._programs import lines
from dimfuse.testing._programs.chooser import Chooser, Operand
from dimfuse.testing._programs.growing import USUAL_TYPES, Grower

MORE = lines.Kinds()
_WIDEST_HEAD = 600  # Beyond 512, work grows with its square, and the imitation would seem to hang.


def _integer(x: Operand) -> bool:
    return x.kind in "iu"


def _number(x: Operand) -> bool:
    return x.kind != "b"


def _filled_axis(c: Chooser, x: Operand) -> int:
    """One that is empty in no call, so that it has places to name."""
    return c.among(*(k for k in range(x.rank) if all(shape[k] for shape in x.shapes)))


# Elementwise ops


@MORE.line(2)
def _steps(c: Chooser) -> str:
    x = c.operand(lambda x: x.exact and _number(x))
    step = c.among("np.floor", "np.ceil", "np.trunc", "np.round") if x.is_float else "np.sign"
    divisor = c.among(2, 3, -3, 7, f"np.where({(y := c.beside(x, lambda y: y.exact))} > 0, 3, -2)")
    divide = c.among("np.floor_divide", "np.mod", "np.fmod")
    return c.among(f"{step}({x})", f"{divide}({x}, {divisor})", f"np.clip({x}, {y}, 3)", f"np.sign({x})")


@MORE.line(2)
def _bits(c: Chooser) -> str:
    x = c.operand(lambda x: not x.is_float)
    y = c.beside(x, lambda y: not y.is_float)
    return c.among(f"{x} & {y}", f"{x} | {y}", f"{x} ^ {y}", f"~{x}", f"{x} >> ({y} & 3)", f"{x} << 2")


@MORE.line()
def _wrap_around(c: Chooser) -> str:
    x = c.operand(_integer)
    return f"({x} * 37).astype(np.{c.among('int8', 'uint8', 'int16', 'uint16', 'uint32')})"


@MORE.line(2, rounds=True)
def _functions(c: Chooser) -> str:
    x = c.floats()
    y = c.beside(x, lambda y: y.is_float)
    return c.among(
        f"{c.among('np.sin', 'np.cos', 'np.arctan', 'np.arcsinh', 'ops.erf', 'ops.tanhshrink')}({x})",
        f"{c.among('np.log', 'np.sqrt', 'ops.rsqrt', 'np.reciprocal', 'np.log1p')}(abs({x}) + 1)",
        f"{c.among('np.hypot', 'np.logaddexp', 'np.minimum')}({x}, {y})",
        f"(abs({x}) + 1) ** np.tanh({y})",
    )


@MORE.line()
def _size_as_value(c: Chooser) -> str:
    x, y = c.operand(_number), c.operand()
    size = f"{y}.shape[{c.axis(y)}]"
    return f"{x} + {c.among(f'{size} % 5', f'min({size}, 3)', f'({size} + 2) // 3 % 4')}"


# Views and updates


@MORE.line(2)
def _computed_slice(c: Chooser) -> str:
    x, y = c.operand(), c.operand()
    size = f"{y}.shape[{c.axis(y)}]"
    start, stop = (c.among("", "", size, f"-{size}", f"{size} - 3", f"{size} // 2", 2) for _ in range(2))
    return f"{x}[{':, ' * c.axis(x)}{start}:{stop}:{c.among(1, 1, 2, -1, -3)}]"


@MORE.line(2)
def _assemble(c: Chooser) -> str:
    x = c.operand()
    axis = c.axis(x)
    widths = [(c.among(0, 1, 5), c.among(0, 2)) if k == axis else (0, 0) for k in range(x.rank)]
    return c.among(
        f"np.pad({x}, {widths}, {c.among('reflect', 'wrap')!r})",
        f"np.array_split({x}, 3, {axis})[{c.below(3)}]",
        f"np.diff({x}, axis={axis})",
        f"np.triu({x}, {c.among(-1, 1, 2)})",
        f"np.rot90({x}, {c.among(1, 2, 3)})",
        f"np.roll({x}, {x}.shape[{c.axis(x)}] // 2, {c.among(axis, None)})",
    )


@MORE.line()
def _index_twice(c: Chooser) -> str:
    x = c.operand(lambda x: x.rank > 1)
    pair = c.shuffled(range(x.rank))[:2]
    if not all(shape[k] for shape in x.shapes for k in pair):
        raise NoChoiceError
    places = (f"ops.arange(5) * {k + 1} % {x}.shape[{k}]" if k in pair else ":" for k in range(x.rank))
    return f"{x}[{', '.join(places)}]"


@MORE.line(2)
def _assign(c: Chooser) -> str:
    x = c.operand()
    y = c.operand(lambda y: y.shapes == x.shapes and y.kind == x.kind)
    part = f"np.s_[{':, ' * c.axis(x)}{c.among('1:', '::2', ':-1', '1::3', '::-1', '-1:')}]"
    return f"[y := np.maximum({x}, {y}), y.__setitem__({part}, {y}[{part}])][0]"


@MORE.line()
def _scatter(c: Chooser) -> str:
    x = c.operand(_number)
    axis = _filled_axis(c, x)
    places = f"np.s_[{':, ' * axis}ops.arange({x}.shape[{axis}]) // {c.among(2, 3)}]"
    return f"[y := {x}.copy(), np.{c.among('add', 'maximum', 'minimum')}.at(y, {places}, {x})][0]"


# Reductions, scans, sorts and products


@MORE.line()
def _signs(c: Chooser) -> str:
    x = c.exact()
    signs = f"np.where({x} > 1, -1, 1).astype({c.among('f32', 'f16', 'np.int32')})"
    return c.among(f"{signs}.prod({c.axes(x)})", f"np.cumprod({signs}, {c.axis(x)})")


@MORE.line()
def _order(c: Chooser) -> str:
    x = c.exact()
    return c.among(
        f"ops.argsort({x}, {c.axis(x)}, descending={c.among(False, True)})",
        f"np.sort({x}, {(axis := c.axis(x))})[{':, ' * axis}{c.among(':3', '-2:', '::-1')}]",
        f"np.count_nonzero({x}, {c.axes(x)})",
        f"{x}.argmax()",
    )


@MORE.line()
def _einsum(c: Chooser) -> str:
    x = c.operand(_number)
    y = c.operand(lambda y: y.shapes == x.shapes and y.kind == x.kind)
    axes = "abcdef"[: x.rank]
    return f"np.einsum('{axes},{axes}->{''.join(c.shuffled(axes)[: c.below(x.rank)])}', {x}, {y})"


@MORE.line(rounds=True)
def _attention(c: Chooser) -> str:
    q = c.operand(lambda x: x.is_float and x.rank > 1)
    k, v = (c.operand(lambda y: y.is_float and y.shapes == q.shapes) for _ in range(2))
    if max(q.extents) * max(shape[-2] for shape in q.shapes) > 8 * c.most_elements:
        raise NoChoiceError
    if max(shape[-1] for shape in q.shapes) > _WIDEST_HEAD:
        raise NoChoiceError
    scores = f"np.tanh({q}) @ np.tanh({k}).mT * 0.25"
    causal = f"np.where(ops.arange({q}.shape[-2])[:, None] >= ops.arange({q}.shape[-2]), {scores}, -np.inf)"
    return f"ops.softmax({c.among(scores, causal)}) @ {v}"


# Control flow


@MORE.line()
def _branch(c: Chooser) -> str:
    x, test = c.operand(_number), c.exact()
    sides = f"lambda y: y * 2, lambda y: np.flip(y, {c.axis(x)}) + 1"
    return f"ops.cond(({test} > 0).sum() % 2 == 0, {sides}, {x})"


# Lines whose results no other line could be judged on


@MORE.line(2, rounds=True, ends=True)
def _not_finite(c: Chooser) -> str:
    x = c.floats()
    test, axes = c.beside(x, lambda y: y.exact), c.axes(x)
    masked = f"np.where({test} > {c.among(-2, 0, 3)}, {x}, -np.inf)"
    spiked = f"np.where({test} == 1, {c.among('np.nan', 'np.inf', '-np.inf')}, {x})"
    return c.among(
        f"ops.{c.among('softmax', 'log_softmax', 'logsumexp')}({masked}, {axes})",
        f"np.{c.among('max', 'min', 'sum', 'var')}({spiked}, {axes})",
        f"np.{c.among('sort', 'cumsum')}({spiked}, {c.axis(x)})",
    )


@MORE.line(2, ends=True)
def _sizes_from_data(c: Chooser) -> str:
    x = c.operand(lambda x: x.exact and x.rank > 0)
    y = c.operand(lambda y: y.shapes == x.shapes)
    rows = f"({x} > 1).any({tuple(range(1, x.rank))})"
    return c.among(f"{y}[{x} > 0] * 2", f"{y}[{rows}].sum(-1)", f"np.argwhere({x} > 1)", f"np.unique({x})")


@MORE.line(ends=True)
def _loop(c: Chooser) -> str:
    x = c.operand(_number)
    step = f"lambda s: (s[0] + 1, np.maximum(np.roll(s[1], 1, {c.axis(x)}), {x}))"
    return f"ops.while_loop(lambda s: s[0] < {c.below(3)}, {step}, (0, {x}))[1]"


KINDS = (*lines.KINDS, *MORE)
TYPES = (*USUAL_TYPES, *map(np.dtype, ["uint8", "int16", "int64"]))


def random_program(chance: Random, **limits: Any) -> Program:
    """The `limits` are fields of a `Grower`."""
    return replace(Grower(types=TYPES, kinds=KINDS), **limits).program(Choices(chance))
