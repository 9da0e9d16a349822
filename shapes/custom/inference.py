"""Runs a user's shape rule, and trusts nothing that it returns."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sympy import Symbol

from .. import dims
from ..blame import blaming
from ..builder import GraphBuilder
from ..context import ShapeContext
from ..dims import Dim
from ..errors import ShapeError, TraceError
from ..graph import DataSize, Value
from ..registry import map_dims
from ..tensor import TensorType
from .context import RuleContext, as_size, data_sizes_of
from .definition import Definition
from .use import Input, Use, flattened, frozen, kind_of

_ON_NUMBERS = "\n  (A size is a formula. Use ctx.require, ctx.select, sympy.Min or sympy.Max.)"


class Inferred(NamedTuple):
    use: Use
    operands: Sequence[Value]
    results: Sequence[TensorType]
    data_sizes: Collection[Dim]
    """The sizes that the op itself decides."""


def infer(
    builder: GraphBuilder, definition: Definition, inputs: Sequence[Input], attributes: Mapping[str, Any]
) -> Inferred:
    """`inputs` and `attributes` are as `Definition.bind` gives them."""
    ctx, (operands, places) = builder.context, flattened(inputs)
    constants = {name: _frozen(ctx, name, x) for name, x in attributes.items()}
    use = Use(definition, places, tuple(constants.items()), kind_of(tuple(constants.values())))
    types = [TensorType(x.dtype, tuple(map(ctx.simplify, x.shape))) for x in operands]
    given = RuleContext(builder, list(zip(types, operands, strict=True)))
    with blaming(f"the shape rule of {definition.name!r}", definition.rule, partial(_failure, ctx)):
        returned = definition.rule(given, *use.inputs(types), **use.attributes())

    known = [dim for x in types for dim in x.shape]
    map_dims(dict(use.given), known.append)
    symbols = set(map(dims.symbol, ctx.reserved_names)).union(*map(dims.symbols_of, known))
    is_single, made = not isinstance(returned, tuple | list), data_sizes_of(given)
    results = [_checked(ctx, definition, x, symbols) for x in ([returned] if is_single else returned or [()])]
    described = tuple((x.dtype, tuple(_described(d, made) for d in x.shape)) for x in results)
    return Inferred(use._replace(types=described, is_single=is_single), operands, results, made)


def _failure(ctx: ShapeContext, message: str) -> ShapeError:
    """SymPy's words for a size that Python needed as a number say nothing of what to do."""
    needs_number = "truth value of Relational" in message or "symbols to int" in message
    return ctx.error(message + _ON_NUMBERS * needs_number)


def _frozen(ctx: ShapeContext, name: str, attribute: Any) -> Hashable:
    try:
        return frozen(attribute)
    except TypeError as error:
        raise TraceError(f"{ctx.source}: the attribute {name!r} must be a constant ({error})") from None


def _checked(ctx: ShapeContext, definition: Definition, result: Any, symbols: set[Symbol]) -> TensorType:
    rule = definition.title("shape rule")
    if not isinstance(result, TensorType):
        raise ctx.error(f"{rule} must return a TensorType or a tuple of them, got {result!r:.80}")
    try:
        if result.dtype is None:  # NumPy would take it for float64.
            raise TypeError("None is no dtype")
        dtype, shape = np.dtype(result.dtype), tuple(map(as_size, result.shape))
    except TypeError as error:
        raise ctx.error(f"{rule} returned a type that is not well formed: {error}") from None
    for dim in shape:
        for symbol in dims.symbols_of(dim) - symbols:
            if not dims.depends_on_data(symbol):
                raise ctx.error(
                    f"{rule} returned the size {symbol}, which is none of its inputs'; use ctx.data_size"
                )
        dims.require_manageable(dim)
        ctx.require(
            dims.ge(dim, 0), f"{rule} returned the size {dims.to_text(dim)}, which must not be negative"
        )
    return TensorType(dtype, tuple(map(ctx.simplify, shape)))


def _described(dim: Dim, made: Mapping[Dim, DataSize]) -> Any:
    """A dim as `Use.types` has it."""
    own = made.get(dim)
    parts = [dim] if own is None else [x for x in (own.low, own.high) if x is not None]
    if any(symbol in made for part in parts for symbol in dims.symbols_of(part)):
        return None
    return dim if own is None else (dim.name, own.low, own.high)
