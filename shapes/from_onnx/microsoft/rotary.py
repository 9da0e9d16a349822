"""Rotary position embeddings."""

from ... import dims, idioms
from ...dtypes import INT64
from ...graph import Value
from ..call import Call
from ..ops.attention import merge_heads, rotated
from .contrib import contrib


@contrib("RotaryEmbedding", "MRotaryEmbedding", ignoring="mrope_layout mrope_section scale")
def rotary_embedding(
    node: Call,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
) -> Value:
    """`x` is ``[B, S, heads * head]`` or ``[B, heads, S, head]``. One position alone is the first token's."""
    ctx, shape = node.ctx, node.require_rank(x, "the input", 3, 4)
    batch, length = shape[0], shape[-2]
    rows, pairs = node.require_rank(cos, "the cosines", 2)
    node.require_shape(sin, "the sines", cos.shape)
    if x.rank == 3 and not rotary_embedding_dim:
        node.divided(shape[2], dims.mul(2, pairs), "the hidden size")
    if not is_packed_batching:
        ctx.require(dims.le(length, rows), "the cosines must have a row for each token")
    if node.op == "MRotaryEmbedding":
        node.require_shape(positions, "the position ids", [3, batch, length])
    elif positions.rank < 2:
        ctx.require_equal(positions.type.size, 1, what="the size of the first position and 1")
    else:
        node.require_shape(positions, "the position ids", [batch, length])
    if positions.type.bounds is not None:
        last = dims.add(positions.type.bounds[1], dims.sub(length, 1) if positions.rank < 2 else 0)
        inside = ctx.either(dims.lt(last, rows), dims.eq(batch, 0), dims.eq(length, 0))
        ctx.require(inside, "the cosines must have a row for each position")
    if x.rank == 4 or (rotary_embedding_dim and num_heads):
        head = shape[3] if x.rank == 4 else node.divided(shape[2], num_heads, "the hidden size")
    else:
        head = dims.mul(2, pairs)
    half = dims.floordiv(rotary_embedding_dim or head, 2)
    fits = ctx.proves(dims.le(half, pairs)) and ctx.proves(dims.le(dims.mul(2, half), head))
    if node.shapes_only or node.op == "MRotaryEmbedding" or not fits:
        return node.like(x)
    if positions.rank < 2:
        first = node.cast(node.scalar(positions, "the first position"), INT64)
        positions = node.emit("add", idioms.positions(node.builder, length, 1, 2), first)
    tables = (node.emit("slice", table, axis=1, start=0, step=1, size=half) for table in (cos, sin))
    cos, sin = (node.emit("gather", table, positions, wrap=False) for table in tables)
    if x.rank == 4:
        return rotated(node, x, cos, sin, interleaved)
    heads = node.emit("reshape", x, shape=[batch, length, dims.floordiv(shape[2], head), head])
    turned = rotated(node, node.emit("transpose", heads, permutation=(0, 2, 1, 3)), cos, sin, interleaved)
    return node.emit("reshape", merge_heads(node, turned), shape=shape)


@contrib("GemmaRotaryEmbedding")
def gemma_rotary_embedding(
    node: Call, angles: Value, query: Value, turned_query: Value, key: Value, turned_key: Value
) -> list[Value]:
    batch, length, head = node.require_rank(angles, "the angles", 3)
    node.require_shape(query, "the query", [batch, None, length, head])
    for x in (turned_query, key, turned_key):
        node.require_shape(x, "a query or a key", query.shape)
    return [node.like(query), node.like(query)]
