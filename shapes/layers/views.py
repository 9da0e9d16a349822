"""Ops that repeat or rearrange elements."""

from typing import Any

from .. import dims
from ..from_numpy import Tensor
from ..from_numpy.views import broadcast_to


def expand_as(x: Tensor, y: Any) -> Tensor:
    return broadcast_to(x, y.shape).copy()


def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW") -> Tensor:
    """Deal the channels of `groups` equal groups out in turn: ``0 1 2 3 4 5 -> 0 3 1 4 2 5`` for two."""
    ctx, shape = x.builder.context, x.value.shape
    if data_format not in ("NCHW", "NHWC"):
        raise ctx.error(f"data_format must be 'NCHW' or 'NHWC', got {data_format!r}")
    if x.ndim != 4 or groups < 1:
        raise ctx.error(f"it takes 4 axes and at least 1 group, got {x.value.type} and {groups}")
    axis = data_format.index("C")
    ctx.require(dims.eq(dims.mod(shape[axis], groups), 0), f"the channels must make {groups} equal groups")
    split = (*shape[:axis], groups, dims.floordiv(shape[axis], groups), *shape[axis + 1 :])
    return x.apply("reshape", shape=split).swapaxes(axis, axis + 1).apply("reshape", shape=shape)
