"""Ops that read bits as other numbers. They have shape rules only."""

from collections.abc import Sequence
from math import prod

import numpy as np
from onnx import TensorProto

from ... import dims
from ...dims import Dim
from ...dtypes import DType
from ...graph import Value
from ..call import Call
from ..registry import translates

_GGUF_BLOCKS = {
    # The elements of a block, and its bytes.
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34),
    "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176),
    "q6_k": (256, 210), "q8_k": (256, 292), "iq2_xxs": (256, 66), "iq2_xs": (256, 74), "iq3_xxs": (256, 98),
    "iq1_s": (256, 50), "iq4_nl": (32, 18), "iq3_s": (256, 110), "iq2_s": (256, 82), "iq4_xs": (256, 136),
    "iq1_m": (256, 56), "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36),
    "q1_0": (128, 18), "q2_0": (64, 18),
}  # fmt: skip


@translates("BitCast")
def bit_cast(node: Call, x: Value, *, to: int) -> Value:
    dtype = node.dtype(to)
    if dtype.itemsize != x.dtype.itemsize:
        raise node.ctx.error(f"{x.dtype.name} and {dtype.name} must have the same width")
    return node.opaque(dtype, x.shape)


def _words(node: Call, count: Dim, word: DType, *, bits: int = 0, radix: int = 0, group_size: int = 0) -> Dim:
    """How many words hold `count` codes. Codes are packed in groups, each a number in base `radix`."""
    if 1 <= bits <= 8 and not radix and not group_size:
        radix, group_size = 2**bits, 1
    elif bits or not 2 <= radix <= 256 or not 1 <= group_size < 63:
        raise node.ctx.error(
            "there must be either 1 to 8 bits, or a radix up to 256 and a group size below 63"
        )
    width = (radix**group_size - 1).bit_length()
    return dims.ceildiv(dims.mul(dims.ceildiv(count, group_size), width), 8 * word.itemsize)


@translates("Pack")
def pack(node: Call, x: Value, *, axis: int = -1, output_type: int = TensorProto.UINT8, **code: int) -> Value:
    along, word = node.axis(axis, x), node.dtype(output_type)
    return node.opaque(word, x.type.with_dim(along, _words(node, x.shape[along], word, **code)).shape)


@translates("Unpack")
def unpack(node: Call, x: Value, count: Value, *, axis: int = -1, **code: int) -> Value:
    along, codes = node.axis(axis, x), node.size(count, "the count")
    y = node.opaque(np.dtype(np.uint8), x.type.with_dim(along, codes).shape)
    node.ctx.require_equal(
        x.shape[along], _words(node, codes, x.dtype, **code), what="the words given and needed"
    )
    return y


@translates("DequantizePacked")
def dequantize_packed(
    node: Call, x: Value, *, format: str, shape: Sequence[int], output_dtype: int = TensorProto.FLOAT
) -> Value:
    node.choice(format, "the format", *(f"gguf:{name}" for name in _GGUF_BLOCKS))
    if not shape:
        raise node.ctx.error("the shape must have an axis")
    elements, size = _GGUF_BLOCKS[format.removeprefix("gguf:")]
    blocks = node.divided(shape[-1], elements, "the last axis")
    node.require_shape(x, "the input", [dims.mul(prod(shape[:-1]), blocks, size)])
    return node.opaque(node.dtype(output_dtype), shape)
