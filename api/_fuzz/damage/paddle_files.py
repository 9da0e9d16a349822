"""Paddle programs with ops that do not fit, with parts changed, or with bytes changed."""

from copy import deepcopy
from inspect import Parameter
from random import Random
from typing import Any, get_args

import numpy as np

from dimfuse.shapes.discovery import import_all
from dimfuse.shapes.from_paddle import ops
from dimfuse.shapes.from_paddle.registry import rule_for, translated_ops

from ..case import Setting
from .case import FileCase
from .formats import parsed, places_in, serialized
from .harm import FLOATS, INTEGERS, TEXTS, damaged_bytes, small_integer
from .paddle_writer import Program
from .samples import MOST_BYTES

_WORDS = (
    "NCHW",
    "NCHW",
    "NHWC",
    "max",
    "avg",
    "SAME",
    "constant",
    "nearest",
    "bilinear",
    "LSTM",
    "ij,jk",
    "",
)
_ODD_VALUES: tuple[Any, ...] = (None, True, [], {}, [[]], [None], 1.5, "x", -1, 10**30)


def draw(chance: Random, setting: Setting) -> FileCase:
    samples = [path for path in setting.samples if path.suffix == ".json"]
    if samples and chance.random() < 0.5:
        path = chance.choice(samples)
        document, stored = parsed(path.read_bytes()), path.with_suffix(".pdiparams")
        weights = stored.read_bytes() if stored.is_file() and stored.stat().st_size <= MOST_BYTES else b""
    else:
        program, is_stranger = Program(), chance.random() < 0.5
        document = program.document((_stranger if is_stranger else _network)(program, chance))
        weights = program.stored_weights()
        if is_stranger and chance.random() < 0.8:
            return FileCase({"model.json": serialized(document)})
    harm = chance.choice(["parts"] * 6 + ["text", "weights" if weights else "text"])
    for _ in range(chance.choice([1, 1, 2, 3]) if harm == "parts" else 0):
        _change_a_part(document, chance)
    text = damaged_bytes(serialized(document), chance) if harm == "text" else serialized(document)
    weights = damaged_bytes(weights, chance) if harm == "weights" else weights
    return FileCase({"model.json": text, "model.pdiparams": weights})


def _change_a_part(document: Any, chance: Random) -> None:
    if not (places := places_in(document)):
        return
    place, kind = chance.choice(places), chance.random()
    old = place.get()
    if kind < 0.15:
        place.remove()
    elif kind < 0.3:
        place.set(deepcopy(chance.choice(_ODD_VALUES)))
    elif kind < 0.65 or not isinstance(old, int | float | str):  # What another part of its kind holds.
        alike = (x.get() for x in places if x.key == place.key or isinstance(x.key, int))
        place.set(deepcopy(chance.choice([x for x in alike if type(x) is type(old)])))
    else:
        place.set(
            chance.choice(TEXTS if isinstance(old, str) else FLOATS if isinstance(old, float) else INTEGERS)
        )


def _network(p: Program, chance: Random) -> Any:
    """A valid program, whose every step keeps the shape ``[batch, 2, height, 4]``."""

    def weight(*shape: int) -> Any:
        return p.weight(f"w{len(p.weights)}", np.full(shape, 0.25, np.float32))

    def branch(x: int) -> Any:
        sides = []
        for op in ("relu", "tanh"):
            with p.region() as side:
                p.yields(p.op(op, x))
            sides.append(side)
        return p.op("if", p.op("less_than", p.op("numel", x), p.number(9, "int64")), regions=sides)

    def loop(x: int) -> Any:
        zero, turns = p.number(0, "int64"), p.op("numel", x)
        with p.region(-1, -2) as body:
            turn = p.op("increment", -1, value=1.0)
            p.yields(p.op("less_than", turn, turns), turn, p.op("add_", -2, x))
        return p.op("while", p.op("less_than", zero, turns), zero, x, results=2, regions=[body])[1]

    window: dict[str, Any] = {"strides": [1, 1], "paddings": [1, 1], "data_format": "NCHW"}
    steps = [
        lambda x: p.op("add", p.op("matmul", x, weight(4, 4), transpose_y=True), weight(4)),
        lambda x: p.op("conv2d", x, weight(2, 2, 3, 3), dilations=[1, 1], groups=1, **window),
        lambda x: p.op("pool2d", x, p.integers(3, 3), pooling_type="avg", ceil_mode=True, **window),
        lambda x: p.op("reshape", p.op("transpose", x, perm=[0, 2, 1, 3]), p.integers(0, 2, -1, 4)),
        lambda x: p.op(
            "slice", p.concat([x, x], 3), p.integers(1), p.integers(5), axes=[3], decrease_axis=[]
        ),
        lambda x: p.op("subtract", p.op("softmax", x, axis=-1), p.op("sum", x, p.integers(2), keepdim=True)),
        branch,
        loop,
    ]
    x = p.input("x", [-1, 2, -1, 4])
    for step in chance.choices(steps, k=chance.randint(1, 3)):
        x = step(x)
    return x


def _stranger(p: Program, chance: Random) -> Any:
    """One op of any that has a rule. Its operands and attributes have the right kinds, at best."""
    import_all(ops)
    op, usual = chance.choice(translated_ops()), chance.choice([1, 2, 2, 3, 3, 4, 4])
    rule, operands, attributes = rule_for(op), [], {}

    def tensor() -> Any:
        shape = chance.choices([-1, -1, -1, 1, 2, 4, 0], k=chance.choice([usual] * 5 + [0, 1, 2]))
        return p.input(f"x{len(p.ops)}", shape, chance.choice(["float32"] * 6 + ["int64", "int64", "bool"]))

    for x in getattr(rule, "parameters", ()):
        if x.kind is x.KEYWORD_ONLY:
            if x.default is x.empty or chance.random() < 0.3:
                attributes[x.name] = _attribute(x, usual, chance)
        elif x.default is not x.empty and chance.random() < 0.5:
            operands.append(0)
        elif "Value" in (text := str(x.annotation)) or "Tensor" in text or "Any" in text:
            operands.append(p.op("0.combine", tensor(), tensor()) if "list[" in text else tensor())
        else:
            value = _attribute(x, usual, chance)
            is_whole = isinstance(value, list) and all(type(number) is int for number in value)
            operands.append(p.integers(*value) if is_whole else p.number(small_integer(chance), "int32"))
    return chance.choice(p.op(op, *operands, results=6, **attributes)[: chance.choice([1, 1, 1, 3])])


def _attribute(parameter: Parameter, rank: int, chance: Random) -> Any:
    text = str(parameter.annotation)

    def single() -> Any:
        kinds = {parameter.annotation, *get_args(parameter.annotation)}
        if "dtype" in text:
            return np.dtype(chance.choice(["float32", "int64", "bool", "float16", "complex64"]))
        if str in kinds:
            return chance.choice(_WORDS)
        return chance.choice(FLOATS[:7]) if "float" in text else small_integer(chance)

    length = chance.choice([max(rank - 2, 0), 2, rank, 1])
    return [single() for _ in range(length)] if "list[" in text else single()
