"""The meshes and placements of PIR's JSON. What is malformed raises `ValueError`."""

from typing import Any

from ..builder import GraphBuilder
from ..errors import InputError, ModelError
from ..graph import Value
from ..mesh import ProcessMesh
from ..placements import REPLICATE, Partial, Placement, Shard, Sharding

_REDUCTIONS = ("sum", "max", "min", "prod", "avg", "max", "min")  # The last two are `any` and `all`.


def sharding(tagged: Any) -> Sharding:
    """Of a ``4.a_tensor_dist``, which has for each axis of the tensor its mesh dim, or -1."""
    match tagged:
        case {"D": [{"D": [list(shape), list(ranks), list(names)]}, list(mapping), list(partial), *_]}:
            mesh = ProcessMesh(shape=shape, process_ids=ranks, dim_names=names or None)
        case _:
            raise ValueError(f"a mesh and the mesh dim of each axis are expected, got {tagged!r:.60}")
    placements: list[Placement] = [REPLICATE] * mesh.ndim
    listed: list[tuple[Any, Placement]] = [(k, Shard(axis)) for axis, k in enumerate(mapping) if k != -1]
    for entry in partial:
        match entry:
            case [k, int(kind)] if 0 <= kind < len(_REDUCTIONS):
                listed.append((k, Partial(_REDUCTIONS[kind])))
            case _:
                raise ValueError(f"a mesh dim and a reduction are expected, got {entry!r:.40}")
    for k, placement in listed:
        if type(k) is not int or not 0 <= k < mesh.ndim or placements[k] != REPLICATE:
            raise ValueError(f"the mesh dim {k!r:.40} is not one of {mesh.ndim}, or is used twice")
        placements[k] = placement
    return Sharding(mesh, tuple(placements))


def placed(builder: GraphBuilder, x: Value, saved: Sharding) -> Value:
    try:
        return builder.add(
            "reshard", x, sharding=Sharding.checked(saved.mesh, saved.placements, x.dtype, x.rank)
        )
    except InputError as error:
        raise ModelError(f"{builder.context.source}: {error}") from None
