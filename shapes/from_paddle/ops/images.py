"""How Paddle lays out images and pads their windows. Core ops have the channels before the image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import dims
from ...context import ShapeContext
from ...dims import Dim
from ...from_onnx.ops.interpolation import channels_first, channels_last
from ...from_onnx.ops.windows import Window
from ...graph import Value
from ..call import Call

_CHANNELS_FIRST = ("NCHW", "NCDHW", "NCL", "NCW", "NC", "AnyLayout")
_CHANNELS_LAST = ("NHWC", "NDHWC", "NLC", "NWC")


def from_format(node: Call, x: Value, data_format: str, rank: int | None = None) -> Value:
    """`x` as ``[batch, channels, *image]``."""
    node.require_rank(x, "the input", *((2, 5) if rank is None else (rank,)))
    node.choice(data_format, "the data format", *_CHANNELS_FIRST, *_CHANNELS_LAST)
    return channels_first(node, x) if data_format in _CHANNELS_LAST else x


def to_format(node: Call, x: Value, data_format: str) -> Value:
    return channels_last(node, x) if data_format in _CHANNELS_LAST else x


def sliding(
    node: Call,
    rank: int,
    strides: Sequence[int],
    paddings: Sequence[int],
    algorithm: str = "EXPLICIT",
    dilations: Sequence[int] = (),
) -> dict[str, Any]:
    """ONNX's attributes for a window. `paddings` has a width for each axis, or a pair of them."""
    if node.choice(algorithm, "the padding algorithm", "EXPLICIT", "SAME", "VALID") == "SAME":
        return {"strides": strides, "auto_pad": "SAME_UPPER"}  # Paddle drops the dilations here.
    if len(paddings) not in (rank, 2 * rank):
        raise node.ctx.error(f"there must be {rank} or {2 * rank} paddings, got {list(paddings)}")
    pads = [*paddings, *paddings] if len(paddings) == rank else [*paddings[::2], *paddings[1::2]]
    return {"strides": strides, "dilations": dilations, "pads": () if algorithm == "VALID" else pads}


def padding_of(ctx: ShapeContext, window: Window, size: Dim) -> tuple[Dim, Dim]:
    """The padding before an axis, and that of both ends together."""
    if not window.same:
        return dims.as_dim(window.before), dims.as_dim(window.before + window.after)
    total = ctx.simplify(dims.maximum(window.shortfall(size, window.extent), 0))
    return window.leading(total), total


def rounded(x: Any) -> Any:
    """As in C, where ties go away from zero."""
    whole = np.trunc(x)
    return whole + np.trunc((x - whole) * 2)
