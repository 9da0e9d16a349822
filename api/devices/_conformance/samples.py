"""Operations with operands, for every type that each core op takes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from dimfuse.runtime.operation import Operand, Operation, graph_of
from dimfuse.runtime.plugins.vocabulary import offered
from dimfuse.shapes.dtypes import BOOL, COMPLEX, COMPUTABLE, FLOAT32, FLOATS, INT32, INT64, Array, DType
from dimfuse.shapes.errors import ShapeError, UnsupportedError
from dimfuse.shapes.registry import map_dims, op_named

Shape = tuple[int, ...]
_DTYPES = sorted(COMPUTABLE, key=lambda dtype: (dtype != FLOAT32, dtype != INT32, dtype.name))
_MATRIX, _BLOCK = (7, 37), (3, 5, 6)
_LONG = 2**16 + 3  # More than a grid's axis, or an index of 16 bits, may reach.
_SMALL_INTEGERS = {"b": (0, 2), "u": (0, 12), "i": (-9, 10)}


class Sample(NamedTuple):
    operation: Operation
    operands: Sequence[Array]


class _Form(NamedTuple):
    """An operand that is given as a shape takes each type in turn."""

    operands: Sequence[Shape | Array]
    attributes: dict[str, Any] = {}  # noqa: RUF012
    specials: bool = False  # Floats include zero, the infinities and NaN, and integers their extremes.


def _samples(names: str, *forms: _Form) -> Iterator[Sample]:
    """The first form is tried in every type, and the others in the first two that the op takes."""
    for name in names.split():
        for place, form in enumerate(forms):
            is_generic = any(isinstance(x, tuple) for x in form.operands)
            found = filter(None, (_sample(name, form, dtype) for dtype in _DTYPES))
            yield from islice(found, 1 if not is_generic else 2 if place else None)


def _sample(name: str, form: _Form, dtype: DType) -> Sample | None:
    """None if the op does not take `dtype`."""
    random = np.random.default_rng(0)
    operands = [
        _values(random, x, dtype, form.specials) if isinstance(x, tuple) else x for x in form.operands
    ]
    if name == "cast" and dtype.kind != "b":
        operands = [np.abs(x).astype(dtype) for x in operands]  # A negative float has no unsigned value.
    inputs = tuple(Operand(x.dtype, x.shape) for x in operands)
    try:
        (node,) = graph_of(name, inputs, form.attributes).nodes
    except (ShapeError, UnsupportedError):
        return None
    operation = Operation(
        name=name,
        inputs=inputs,
        output=Operand(node.output.dtype, tuple(map(int, node.output.shape))),
        attributes=MappingProxyType(map_dims(node.attributes, int)),
    )
    offer = offered(operation)
    assert offer, f"{operation} is in the plug-ins' vocabulary"
    return Sample(offer, operands)


def _values(random: np.random.Generator, shape: Shape, dtype: DType, specials: bool) -> Array:
    """Half of the floats are round, and tie. The rest have all their digits, so lost precision shows."""
    if dtype in COMPLEX:
        real, imag = (_values(random, shape, FLOAT32, False) for _ in range(2))
        return np.asarray(real + 1j * imag, dtype)
    if dtype in FLOATS:
        steps = random.integers(1, 49, shape) + random.random(shape) * random.integers(2, size=shape)
        values = np.asarray(steps * random.choice([-1, 1], shape) / 16).astype(dtype)
    else:
        values = np.asarray(random.integers(*_SMALL_INTEGERS[dtype.kind], shape), dtype)
    if specials and dtype != BOOL:
        places = random.choice(values.size, min(12, values.size // 4), replace=False)
        values.flat[places] = np.resize(_specials(dtype), len(places))
    return values


def _specials(dtype: DType) -> Array:
    if dtype in FLOATS:
        return np.array([0, np.inf, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    return np.array([limits.max, limits.min, limits.max // 3, limits.max - 2], dtype)


def _indices(limit: int, *shape: int, low: int = 0) -> Array:
    return np.asarray(np.random.default_rng(limit).integers(low, limit, shape, INT64))


_UNARY = _Form([_MATRIX], specials=True), _Form([(_LONG,)])
_BINARY = (
    _Form([_MATRIX] * 2, specials=True),
    _Form([(3, 1, 6), (5, 1)]),
    _Form([(), (1030,)]),
    _Form([_MATRIX, (37,)]),
)
_AXES = [{"axes": axes} for axes in ((2,), (0,), (0, 2), (0, 1, 2))]
_WINDOW = {"shape": (3, 5), "strides": (2, 1), "dilations": (1, 2), "offsets": (1, 0)}
_LINE_WINDOW = {"shape": (4,), "strides": (3,), "dilations": (1,), "offsets": (2,)}


def _along(*options: dict[str, Any], specials: bool = False) -> list[_Form]:
    return [_Form([_BLOCK], attributes, specials) for attributes in options]


def functions() -> Iterable[Sample]:
    yield from _samples("exp expm1 log log1p log2 log10 sqrt rsqrt erf sigmoid", *_UNARY)
    yield from _samples("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", *_UNARY)
    yield from _samples("gelu", _Form([_MATRIX]), _Form([_MATRIX], {"approximate": True}))


def arithmetic() -> Iterable[Sample]:
    yield from _samples("neg abs sign floor ceil trunc round real imag angle conj", *_UNARY)
    yield from _samples("add sub mul div maximum minimum", *_BINARY)
    yield from _samples("pow atan2 floordiv mod truncdiv fmod complex", _Form([_MATRIX] * 2), _BINARY[1])


def logic() -> Iterable[Sample]:
    yield from _samples("not isnan isinf", *_UNARY)
    yield from _samples("eq ne lt le gt ge and or xor shift_left shift_right", *_BINARY[:2])
    mask = _indices(2, *_MATRIX).astype(BOOL)
    yield from _samples(
        "where", _Form([mask, _MATRIX, _MATRIX], specials=True), _Form([mask[0], (), _MATRIX])
    )
    yield from _samples(
        "philox", _Form([_indices(2**62, 40, low=-(2**62)), _indices(2**40), _indices(2**35, 40)])
    )
    yield from _samples("cast", *(_Form([_MATRIX], {"dtype": dtype}) for dtype in _DTYPES))


def reductions() -> Iterable[Sample]:
    axes = _along(*_AXES, {"axes": (1,), "keepdims": True})
    yield from _samples("sum mean variance logsumexp", *axes, _Form([(3, 4099)], {"axes": (1,)}))
    yield from _samples("prod", *axes[:2], axes[-1])
    yield from _samples("variance", *_along({"axes": (2,), "correction": 1}))
    yield from _samples("max min", *axes, *_along(_AXES[0], specials=True))
    axis = _along({"axis": 2}, {"axis": 0})
    yield from _samples("argmax argmin", *axis, *_along({"axis": 1, "keepdims": True}, specials=True))
    large = _Form([np.linspace(-500, 500, 40, dtype=FLOAT32).reshape(4, 10)], {"axes": (1,)})
    yield from _samples("softmax log_softmax", *_along(*_AXES), large)
    norms = ({**x, "epsilon": epsilon} for x, epsilon in zip(_AXES, (0.25, 1e-5, 2.0), strict=False))
    yield from _samples("layer_norm rms_norm", *_along(*norms))
    yield from _samples("linear_scan", *(_Form([_BLOCK] * 2, {"axis": k}) for k in (1, 2)))
    yield from _samples("cumsum cumprod logcumsumexp argsort", *axis)
    yield from _samples("argsort", *_along({"axis": 1, "descending": True}, specials=True))


def moves() -> Iterable[Sample]:
    yield from _samples("transpose", *_along({"permutation": (1, 2, 0)}, {"permutation": (0, 2, 1)}))
    yield from _samples("broadcast_to", _Form([(5, 1)], {"shape": _BLOCK}), _Form([()], {"shape": _MATRIX}))
    cuts = (1, 1, 1, 3), (2, 5, -2, 2), (0, 0, 2, 2)
    slices = (dict(zip(("axis", "start", "step", "size"), cut, strict=True)) for cut in cuts)
    yield from _samples("slice", *_along(*slices))
    yield from _samples(
        "concat", _Form([_BLOCK, (3, 2, 6), _BLOCK], {"axis": 1}), _Form([(5,), (3,)], {"axis": 0})
    )
    counts = (300, INT64), (_LONG, INT32)
    yield from _samples("iota", *(_Form([], {"size": size, "dtype": dtype}) for size, dtype in counts))
    pair, wrapped = [_indices(3, 4, 1), _indices(5, 2)], _indices(7, 9, low=-7)
    lookups = (
        _Form([_MATRIX, _indices(7, 2, 4)]),
        _Form([_BLOCK, *pair]),
        _Form([_MATRIX, wrapped], {"wrap": True}),
    )
    yield from _samples("gather", *lookups)
    updated = _MATRIX, (9, 37)
    yield from _samples(
        "scatter",
        *(_Form([*updated, _indices(7, 9)], {"combine": x}) for x in (None, "add", "mul", "max", "min")),
        _Form([*updated, wrapped], {"wrap": True}),
        _Form([*updated, _indices(11, 9, low=-3)], {"drop": True}),
        _Form([_BLOCK, (4, 2, 6), *pair], {"combine": "add"}),
    )


def products() -> Iterable[Sample]:
    shapes = (
        (_MATRIX, (37, 5)),
        ((6, 6), (6, 6)),
        (_BLOCK, (3, 6, 4)),
        ((2, 1, 5, 6), (3, 6, 1)),
        (_BLOCK, (6, 4)),
    )
    yield from _samples("matmul", *map(_Form, shapes))
    image, line = (2, 4, 6, 9), (2, 4, 9)
    planar = (_Form([image, (6, 4 // n, 3, 3)], {**_WINDOW, "groups": n}) for n in (1, 2))
    yield from _samples("conv", *planar, _Form([line, (3, 4, 4)], _LINE_WINDOW))
    yield from _samples(
        "conv_transpose",
        _Form([(2, 4, 3, 5), (4, 2, 3, 3)], {**_WINDOW, "shape": image[2:]}),
        _Form([(2, 4, 4), (4, 3, 4)], {**_LINE_WINDOW, "shape": line[2:], "groups": 2}),
    )
    squares, runs = {**_WINDOW, "kernel": (3, 3)}, {**_LINE_WINDOW, "kernel": (4,)}
    yield from _samples("pool_max pool_sum", _Form([image], squares), _Form([line], runs))
    yield from _samples("unfold", _Form([image], squares), _Form([line], {**runs, "fill": 3}))


FAMILIES = arithmetic, functions, logic, reductions, moves, products


def expected(operation: Operation, operands: Sequence[Array]) -> Array:
    return op_named(operation.name).evaluate(*operands, **operation.attributes)
