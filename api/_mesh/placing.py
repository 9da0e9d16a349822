"""`shard_tensor` and `reshard`. In a trace they add a node; on arrays they run the graph of that one node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dimfuse._mesh.eager import run
from dimfuse.runtime.arrays import NUMPY, TORCH, describe, home_of, is_array
from dimfuse.runtime.distributed.world import current_world
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.promotion import computable
from dimfuse.shapes.from_numpy.recording import user_location
from dimfuse.shapes.from_numpy.tracing import active_builder, adopt
from dimfuse.shapes.graph import Source
from dimfuse.shapes.mesh import ProcessMesh
from dimfuse.shapes.placed import Part, Placed, distributed_array, part_of, stored
from dimfuse.shapes.placements import Placement, Sharding


def shard_tensor(
    data: Any, mesh: ProcessMesh, placements: Sequence[Placement], dtype: DTypeLike | None = None
) -> Any:
    """`data`, which is the same on every rank, as an array on `mesh`. Each rank keeps a copy of its part.

    `placements` has one for each dim of the mesh. Nothing is sent.
    """
    if active_builder() is None and not is_array(data):
        data = np.asarray(data, dtype)
    elif dtype is not None:
        data = run(np.astype, _traced(data) if active_builder() else data, np.dtype(dtype))
    return _placed("shard_tensor", data, mesh, placements)


def reshard(dist_tensor: Any, mesh: ProcessMesh, placements: Sequence[Placement]) -> Any:
    """The same array with other placements, on another mesh, or both. All their ranks must call it."""
    if active_builder() is None and not is_array(dist_tensor):
        raise InputError(f"reshard takes an array, got {type(dist_tensor).__name__}")
    return _placed("reshard", dist_tensor, mesh, placements)


def _placed(name: str, x: Any, mesh: ProcessMesh, placements: Sequence[Placement]) -> Any:
    if active_builder() is not None:
        x, source = _traced(x), Source(name, location=user_location())
        try:
            return _marked(x, Sharding.checked(mesh, placements, x.dtype, x.ndim), source)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    layout = describe(x)
    sharding = Sharding.checked(mesh, placements, computable(layout.dtype), len(layout.shape))
    if current_world() is None and (whole := _whole(x)) is not None:
        return distributed_array(Part(layout.dtype, layout.shape, sharding, whole, is_whole=True))
    return run(_marked, x, sharding, Source(name))  # Its graph serves every line that makes such a call.


def _marked(x: Tensor, sharding: Sharding, source: Source) -> Tensor:
    with x.builder.at(source):
        return x.apply("reshard", sharding=sharding)


def _traced(x: Any) -> Tensor:
    builder = active_builder()
    assert builder is not None
    return Tensor(builder, adopt(builder, x))


def _whole(x: Any) -> Any:
    """What a lone process stores. A read-only array is not copied, so a broadcast can stand for any size."""
    if isinstance(x, Placed):
        return stored(x) if part_of(x).is_whole else None
    kind = home_of(x).kind
    if kind is NUMPY:
        return np.array(x, copy=None if isinstance(x, np.ndarray) and not x.flags.writeable else True)
    return x.detach().clone() if kind is TORCH else None
