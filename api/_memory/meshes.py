"""A model on another mesh than its own, or on one although it names none, to see what it would need there."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from dimfuse.lowering.sharding.marks import meshes_in, with_meshes
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph, Value
from dimfuse.shapes.mesh import ProcessMesh
from dimfuse.shapes.placements import Placement, Shard, Sharding

MeshLike: TypeAlias = ProcessMesh | Mapping[str, int] | Sequence[int]
"""A mesh, the sizes of some of its dims by name, or its shape."""


def on_mesh(graph: Graph, mesh: MeshLike | None) -> tuple[Graph, ProcessMesh]:
    """The graph with its meshes resized, and the first of them. Those that had other ranks still do."""
    own = list(dict.fromkeys(meshes_in(graph)))
    if mesh is None:
        if not own:
            raise InputError("the model has no mesh of its own, so placements need one")
        return graph, own[0]
    if not isinstance(mesh, ProcessMesh | Mapping | list | tuple):
        raise InputError(f"the mesh must be a ProcessMesh, a shape, or sizes by name, got {mesh!r:.80}")
    if not own:
        if isinstance(mesh, Mapping):
            return graph, ProcessMesh(shape=list(mesh.values()), dim_names=list(mesh))
        return graph, mesh if isinstance(mesh, ProcessMesh) else ProcessMesh(shape=mesh)
    names = list(dict.fromkeys(name for x in own for name in x.dim_names))
    for name in mesh if isinstance(mesh, Mapping) else ():
        if name not in names:
            raise InputError(f"the model's mesh has no dim {name!r}; its dims are {names}")
    new, starts, end = {}, dict[frozenset[int], int](), 0
    for old in own:
        shape, start = _shape(old, mesh), starts.setdefault(frozenset(old.process_ids), end)
        places = ProcessMesh(shape=shape).mesh
        end = max(end, start + math.prod(shape))
        new[old] = (
            mesh
            if isinstance(mesh, ProcessMesh) and len(own) == 1
            else ProcessMesh(places + start, old.dim_names)
        )
    return with_meshes(graph, new.__getitem__), new[own[0]]


def _shape(old: ProcessMesh, mesh: MeshLike) -> list[int]:
    if isinstance(mesh, Mapping):
        return [mesh.get(name, size) for name, size in zip(old.dim_names, old.shape, strict=True)]
    shape = mesh.shape if isinstance(mesh, ProcessMesh) else list(mesh)
    if len(shape) != old.ndim:
        raise InputError(
            f"the model's mesh has the dims {old.dim_names}, so it cannot have the shape {shape}"
        )
    return shape


def input_shardings(
    graph: Graph,
    inputs: Sequence[Value],
    mesh: ProcessMesh,
    placements: Mapping[str, Sequence[Placement]] | None,
) -> dict[Value, Sharding]:
    """Without any placements, here or in the model, the batch is split along the first dim of the mesh."""
    named = {x.name: x for x in inputs}
    if placements is None:
        is_placed = any(meshes_in(graph))
        placements = {} if is_placed else {x.name: [Shard(0)] for x in inputs if x.rank}
    if not isinstance(placements, Mapping):
        raise InputError(f"placements must be a dict with a list for some inputs, got {placements!r:.80}")
    for name in placements:
        if name not in named:
            raise InputError(f"the model has no input {name!r}; its inputs are {list(named)}")
    return {named[k]: Sharding.checked(mesh, x, named[k].dtype, named[k].rank) for k, x in placements.items()}
