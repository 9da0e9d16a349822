"""What one device holds in a call: all of it, or the share of a rank."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sympy import Symbol

from dimfuse._memory.data_bounds import DataBounds
from dimfuse._memory.report import RankMemory
from dimfuse.codegen.footprint import Footprint, footprint
from dimfuse.lowering.flow import Visit
from dimfuse.lowering.sharding.partition import Partition
from dimfuse.lowering.sharding.routes import Kind
from dimfuse.lowering.sharding.transfers import bytes_sent
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.dims import Dim
from dimfuse.shapes.graph import Graph, Value
from dimfuse.shapes.signature import Argument


class Part(NamedTuple):
    """A plain graph within a call. A model without control flow, data sizes or a mesh has just one."""

    visit: Visit
    use: Footprint

    @property
    def held_bytes(self) -> int:
        return dims.evaluate(nbytes(self.visit.held), self.visit.sizes)

    @property
    def nbytes(self) -> int:
        return self.held_bytes + self.use.nbytes


class Share:
    """`weights` are those inputs of `graph` that stand for weights."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        graph: Graph,
        arguments: Sequence[Argument],
        weights: Collection[Value],
        data: DataBounds,
    ) -> None:
        self.data, self.sizes = data, bind(graph, arguments)
        arrays = (x for x, given in zip(graph.inputs, arguments, strict=True) if not given.weak)
        self.inputs = nbytes(x for x in arrays if x not in weights)
        limits, visits = dispatcher.limits(), dispatcher.visits(graph, arguments, data.given)
        data.require_bounds([visit for _, visit in visits])
        self.parts = [Part(x, footprint(*planner.record(x.arguments, limits))) for planner, x in visits]
        constants = {id(array): array for part in self.parts for array in part.use.constants}
        self.weight_bytes = dims.evaluate(nbytes(weights), self.sizes) + sum(
            x.nbytes for x in constants.values()
        )

    @cached_property
    def input_bytes(self) -> int:
        return dims.evaluate(self.inputs, self.sizes)

    @cached_property
    def peak_bytes(self) -> int:
        return self.input_bytes + max((part.nbytes for part in self.parts), default=0)

    @property
    def total_bytes(self) -> int:
        return self.peak_bytes + self.weight_bytes


def rank_shares(
    dispatcher: Dispatcher, partition: Partition, weights: Collection[Value], data: DataBounds
) -> Iterator[tuple[RankMemory, Share]]:
    """Ranks whose parts have the same shapes are planned once, and there are only a few such classes."""
    classes: dict[tuple[object, ...], tuple[Share, int, list[Visit]]] = {}
    for rank in partition.plan.everyone.process_ids:
        local = partition.local(rank)
        sizes = local.sizes(partition.sizes, rank)
        key = local, *(sizes[symbol] for symbol, x in local.extents.items() if x.measure != "start")
        if key not in classes:
            share = _share_of(dispatcher, partition, rank, weights, data)
            exchanges = [part.visit for part in share.parts if part.visit.exchange]
            pairwise = list(filter(_is_pairwise, exchanges))
            classes[key] = share, _sent((x for x in exchanges if not _is_pairwise(x)), rank, sizes), pairwise
        share, sent, pairwise = classes[key]
        yield (
            RankMemory(rank, share.peak_bytes, share.weight_bytes, sent + _sent(pairwise, rank, sizes)),
            share,
        )


def _share_of(
    dispatcher: Dispatcher, partition: Partition, rank: int, weights: Collection[Value], data: DataBounds
) -> Share:
    local, inputs = partition.local(rank), partition.partitioner.graph.inputs
    fed = zip(local.graph.inputs, local.fed, strict=False)
    own = [part for part, (whole, _) in fed if whole in weights or whole not in inputs]
    data = replace(data, local=local.formulas(rank))
    return Share(dispatcher, local.graph, partition.local_arguments(rank), own, data)


def _is_pairwise(visit: Visit) -> bool:
    """Whether its bytes depend on where a rank's part lies, and not only on its shape."""
    return visit.exchange is not None and visit.exchange.attributes["transfer"].move.kind is Kind.SEND_RECEIVE


def _sent(visits: Iterable[Visit], rank: int, sizes: Mapping[Symbol, int]) -> int:
    return sum(bytes_sent(visit.exchange, rank, sizes) for visit in visits if visit.exchange)


def nbytes(values: Iterable[Value]) -> Dim:
    return dims.add(*(dims.mul(value.type.size, value.dtype.itemsize) for value in values))
