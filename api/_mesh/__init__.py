"""Arrays on a mesh of processes. See docs/meshes.md."""

from dimfuse._mesh.array import DistributedArray
from dimfuse._mesh.placing import reshard, shard_tensor
from dimfuse.shapes.mesh import ProcessMesh
from dimfuse.shapes.placements import Partial, Replicate, Shard

__all__ = ["DistributedArray", "Partial", "ProcessMesh", "Replicate", "Shard", "reshard", "shard_tensor"]
