"""Integers and floats of 8 bits or fewer that no device computes in, such as int4 and float8.

A *carrier* has the same values in a type that devices know: a byte for the integers, and bfloat16, which
holds every small float exactly. So these types run as weights, and between a QuantizeLinear and its readers.
"""

from functools import cache

import ml_dtypes
import numpy as np

from ... import dims
from ...dtypes import BFLOAT16, INT8, UINT8, DType
from ...graph import Value
from ..call import Call

_MOVES = frozenset({"reshape", "transpose", "slice", "broadcast_to", "concat", "gather"})
_CARRIERS = {"int2": INT8, "int4": INT8, "uint2": UINT8, "uint4": UINT8}
_CARRIERS |= dict.fromkeys(("float4", "float6", "float8"), BFLOAT16)


def carrier_type(dtype: DType) -> DType:
    """Any other type is its own."""
    return _CARRIERS.get(dtype.name.partition("_")[0], dtype)


def carrying(node: Call, carrier: Value, dtype: DType) -> Value:
    """A tensor of `dtype` whose values `carrier_of` can find again."""
    if carrier.dtype == dtype:
        return carrier
    return node.builder.add("opaque", carrier, dtype=dtype, shape=carrier.shape)


def carrier_of(node: Call, x: Value) -> Value:
    """It is opaque where the values are out of reach, as those of an input are."""
    dtype, maker = carrier_type(x.dtype), node.builder.producer(x)
    if dtype == x.dtype:
        return x
    if maker is not None and maker.op == "weight":
        load = maker.attributes["load"]
        return node.emit("weight", dtype=dtype, shape=x.shape, load=cache(lambda: load().astype(dtype)))
    if maker is not None and maker.op in _MOVES:
        return node.emit(maker.op, *(carrier_of(node, part) for part in maker.inputs), **maker.attributes)
    if maker is not None and maker.source.op == "QuantizeLinear" and maker.inputs[0].dtype == dtype:
        return maker.inputs[0]
    return node.opaque(dtype, x.shape)


def rounded_to_small_float(node: Call, x: Value, dtype: DType, saturate: bool) -> Value:
    """The nearest values of `dtype` to those of a float32 tensor, with ties to even, as float32."""
    limits = ml_dtypes.finfo(dtype)
    largest, least = float(limits.max), float(limits.smallest_subnormal)
    bound = largest if saturate else 2 * largest
    x = node.emit("minimum", node.emit("maximum", x, -bound), bound)
    # Veltkamp's splitting: the sum rounds off just the bits that are too many.
    shifted = node.emit("mul", x, 2.0 ** (np.finfo(np.float32).nmant - limits.nmant) + 1)
    normal = node.emit("sub", shifted, node.emit("sub", shifted, x))
    subnormal = node.emit("mul", node.emit("round", node.emit("mul", x, 1 / least)), least)
    is_subnormal = node.emit("lt", node.emit("abs", x), float(limits.smallest_normal))
    nearest = node.emit("where", is_subnormal, subnormal, normal)
    if saturate:
        return nearest
    overflow = node.emit("mul", nearest, float(np.float32(np.inf).astype(dtype)))  # Infinite, or NaN.
    return node.emit("where", node.emit("gt", node.emit("abs", nearest), largest), overflow, nearest)


def bit_fields(node: Call, packed: Value, bits: int, *, highest_first: bool = False) -> Value:
    """Each byte of a uint8 tensor as ``8 // bits`` elements of its last axis."""
    shifts = np.arange(0, 8, bits, dtype=UINT8)[:: -1 if highest_first else 1]
    bytes_ = node.emit("reshape", packed, shape=[*packed.shape, 1])
    fields = node.emit("and", node.emit("shift_right", bytes_, node.builder.constant(shifts)), 2**bits - 1)
    return node.emit("reshape", fields, shape=[*packed.shape[:-1], dims.mul(packed.shape[-1], len(shifts))])
