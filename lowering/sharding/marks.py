"""The ops that place tensors, as they stand in a graph."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ...shapes.control import with_subgraphs
from ...shapes.graph import Graph, Node
from ...shapes.liveness import without_dead_nodes
from ...shapes.mesh import ProcessMesh
from ...shapes.ops.placing import PLACING
from ...shapes.placed import Part, Placed, part_of
from ...shapes.placements import Sharding


def has_placements(graph: Graph) -> bool:
    return any(
        node.op in PLACING or (node.on_host and any(map(has_placements, node.subgraphs)))
        for node in graph.nodes
    )


def without_placements(graph: Graph) -> Graph:
    """The same values, for one process."""
    return without_dead_nodes(_unplaced(graph))


def _unplaced(graph: Graph) -> Graph:
    return replace(graph, nodes=tuple(map(unplaced, graph.nodes)))


def unplaced(node: Node) -> Node:
    if node.op in PLACING:
        return replace(node, op="reshape", inputs=node.inputs[:1], attributes={"shape": node.output.shape})
    return with_subgraphs(node, _unplaced) if node.on_host and node.subgraphs else node


def meshes_in(graph: Graph) -> Iterator[ProcessMesh]:
    return (sharding.mesh for node in graph.nodes if (sharding := sharding_of(node)))


def with_meshes(graph: Graph, change: Callable[[ProcessMesh], ProcessMesh]) -> Graph:
    def moved(node: Node) -> Node:
        if (old := sharding_of(node)) is None:
            return node
        return replace(node, attributes={"sharding": replace(old, mesh=change(old.mesh))})

    return replace(graph, nodes=tuple(map(moved, graph.nodes)))


def sharding_of(node: Node) -> Sharding | None:
    return node.attributes["sharding"] if node.op == "reshard" else None


def closed_over(node: Node) -> Part | None:
    """The array on a mesh that a weight stands for, which a traced function has closed over."""
    owner = getattr(node.attributes["load"], "__self__", None) if node.op == "weight" else None
    return part_of(owner) if isinstance(owner, Placed) else None
