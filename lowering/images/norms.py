"""A group norm of an image that lies channels-last.

A group is then a few neighbouring elements of each pixel, which no reduction reads well. So the moments are
taken for each channel, across whole pixels, and those of a group are merged afterwards.
"""

from collections.abc import Mapping

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import HALVES, widened
from ...shapes.graph import Node, Value

_MOST_MEMBERS = 256
"""A larger group is a long enough run by itself."""


def grouped_image(norm: Node, makers: Mapping[Value, Node]) -> Value | None:
    """The ``[B, C, *image]`` whose groups of channels `norm` normalises, if it does that."""
    (image,) = (groups,) = norm.inputs
    while image in makers and makers[image].op in ("reshape", "cast"):
        (source,) = makers[image].inputs
        if makers[image].op == "cast" and widened(source.dtype) != image.dtype:
            break
        image = source
    if min(image.rank, groups.rank) < 3 or norm.attributes["axes"] != tuple(range(2, groups.rank)):
        return None
    (batch, channels), count = image.shape[:2], groups.shape[1]
    if batch != groups.shape[0] or not (channels.is_Integer and count.is_Integer and count > 0):
        return None
    return image if channels % count == 0 and 1 < channels // count <= _MOST_MEMBERS else None


def group_norm(builder: GraphBuilder, image: Value, norm: Node) -> Value:
    add, x = builder.add, idioms.cast(builder, image, widened(image.dtype))
    (batch, channels), groups = x.shape[:2], norm.output.shape[1]
    members, pixels = dims.floordiv(channels, groups), {"axes": range(2, x.rank), "keepdims": True}
    means, variances = add("mean", x, **pixels), add("variance", x, correction=0, **pixels)

    def of_group(moments: Value) -> Value:
        """For each channel, those of all channels in its group."""
        row = add("reshape", moments, shape=[batch, groups, 1, members])
        return add("broadcast_to", row, shape=[batch, groups, members, members])

    mean = add("mean", of_group(means), axes=[3], keepdims=True)
    apart = add("sub", of_group(means), mean)
    variance = add("mean", add("add", of_group(variances), add("mul", apart, apart)), axes=[3])
    mean, variance = (add("reshape", moment, shape=means.shape) for moment in (mean, variance))
    factor = add("rsqrt", add("add", variance, builder.constant(norm.attributes["epsilon"], x.dtype)))
    y = add("reshape", add("mul", add("sub", x, mean), factor), shape=norm.output.shape)
    return add("narrow", y, dtype=norm.output.dtype) if norm.output.dtype in HALVES else y
