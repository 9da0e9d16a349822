"""The collectives of a call, as `explain` lists them."""

from collections.abc import Iterable, Iterator

from dimfuse.codegen.explain import CollectiveReport
from dimfuse.lowering.flow import Visit
from dimfuse.lowering.sharding.partition import Partition
from dimfuse.lowering.sharding.routes import Kind
from dimfuse.lowering.sharding.spreads import Spread
from dimfuse.lowering.sharding.transfers import Transfer, bytes_sent
from dimfuse.shapes import dims
from dimfuse.shapes.graph import Value
from dimfuse.shapes.tensor import shape_text


def collective_reports(visits: Iterable[tuple[Visit, int]]) -> Iterator[CollectiveReport]:
    """Each visit comes with its number of launches."""
    launched = 0
    for visit, launches in visits:
        launched += launches
        if (node := visit.exchange) is None:
            continue
        transfer: Transfer = node.attributes["transfer"]
        move, whole = transfer.move, transfer.whole
        mesh, shape = move.source.mesh, [dims.evaluate(dim, visit.sizes) for dim in whole.shape]
        senders = mesh.process_ids[: None if move.kind is Kind.SEND_RECEIVE else 1]
        yield CollectiveReport(
            kind=move.kind.value,
            op=str(node.source),
            tensor=f"{whole.dtype.name}{shape}",
            change=f"{_placed(move.source, move.target)} to {_placed(move.target, move.source)}",
            mesh_dims=tuple(mesh.dim_names[k] for k in move.along),
            bytes_sent=max(bytes_sent(node, rank, visit.sizes) for rank in senders),
            reason=transfer.why,
            after=launched,
        )


def result_lines(partition: Partition) -> Iterator[str]:
    for x, spread in partition.plan.outputs:
        yield str(x.type) + (_with_local_shape(x, spread) if spread else ", whole on every rank")


def _with_local_shape(x: Value, spread: Spread) -> str:
    first = spread.mesh.process_ids[0]
    return (
        f" as {spread.sharding}; rank {first} has {shape_text(spread.sharding.local_shape(x.shape, first))}"
    )


def _placed(spread: Spread, other: Spread) -> str:
    grains = (f", axis {k} in runs of {dims.to_text(x)}" for k, x in enumerate(spread.grains) if x != 1)
    return f"{spread.sharding}{''.join(grains)}" + f" on {spread.mesh}" * (spread.mesh != other.mesh)
