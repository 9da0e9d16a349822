"""Meshes and placements for Hypothesis, and an oracle for parts that shares no code with dimfuse."""

import math

import numpy as np
from hypothesis import strategies as st

from dimfuse import DistributedArray, Partial, ProcessMesh, Replicate, Shard

WORLD = 6
SHAPES = [(1,), (2,), (3,), (4,), (2, 2), (2, 3), (3, 2), (1, 3), (2, 1, 2)]


@st.composite
def meshes(draw):
    shape = draw(st.sampled_from(SHAPES))
    return ProcessMesh(np.reshape(draw(st.permutations(range(WORLD)))[: math.prod(shape)], shape))


@st.composite
def placements(draw, mesh, rank, reductions=("sum",)):
    options = [*map(Shard, range(rank)), Replicate(), Partial(draw(st.sampled_from(reductions)))]
    return [draw(st.sampled_from(options)) for _ in range(mesh.ndim)]


def coordinates(mesh, rank):
    return np.argwhere(mesh.mesh == rank)[0].tolist()


def shard_of(whole, mesh, placed, rank):
    """As `torch.chunk` splits, with empty parts at the end."""
    for parts, place, placement in zip(mesh.shape, coordinates(mesh, rank), placed, strict=True):
        if isinstance(placement, Shard):
            size = whole.shape[placement.dim]
            step = -(-size // parts)
            whole = whole.take(range(size)[place * step : (place + 1) * step], placement.dim)
    return whole


def scattered(whole, mesh, placed, rank):
    """`whole` from parts that differ on every rank where it is Partial. It holds small whole numbers."""
    if rank not in mesh:
        return DistributedArray(np.empty(0, whole.dtype), mesh, placed, whole.shape)
    part = shard_of(whole, mesh, placed, rank)
    for parts, place, placement in zip(mesh.shape, coordinates(mesh, rank), placed, strict=True):
        if isinstance(placement, Partial):
            offset = (parts - 1) * (place == 0) - (place > 0)
            part = {
                "sum": part * (place == parts - 1) + offset,
                "avg": part + offset,
                "prod": part if place == parts - 1 else np.ones_like(part),
                "max": part - (place < parts - 1),
                "min": part + (place < parts - 1),
            }[placement.reduce_type]
    return DistributedArray(np.asarray(part, whole.dtype), mesh, placed, whole.shape)


def assembled(parts, like):
    """The whole, from the part of each rank. All copies must agree."""
    mesh, placed = like.process_mesh, like.placements

    def join(grid, rest):
        if not rest:
            return parts[int(grid)]
        pieces, placement = [join(row, rest[1:]) for row in grid], rest[0]
        if isinstance(placement, Shard):
            return np.concatenate(pieces, placement.dim)
        if isinstance(placement, Partial):
            return getattr(np, placement.reduce_type.replace("avg", "mean"))(pieces, 0)
        for piece in pieces:
            np.testing.assert_array_equal(piece, pieces[0])
        return pieces[0]

    whole = join(mesh.mesh, placed)
    for rank in mesh.process_ids:
        assert parts[rank].shape == shard_of(whole, mesh, placed, rank).shape
    return whole
