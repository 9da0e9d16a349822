"""Carries out the collectives of a local graph."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from sympy import Symbol

from ...lowering.sharding.routes import Kind
from ...lowering.sharding.transfers import Message, Transfer
from ...shapes import dims
from ...shapes.graph import Graph, Node
from ...shapes.liveness import COLLECTIVE
from ..arrays import Home
from ..collectives import Reduction
from ..device import Executor
from .links import Link, link_for
from .world import World, current_world


def connect(graph: Graph, world: World, device: Executor, home: Home) -> None:
    """Before any work: a rank that fails can only tell those that it is connected to."""
    with world.communicating("connecting"):
        for node in graph.nodes:
            if node.op == COLLECTIVE:
                _link(node.attributes["transfer"], world, device, home)


def exchange(
    node: Node, operands: Sequence[Any], sizes: Mapping[Symbol, int], device: Executor, home: Home
) -> Any:
    """The operand is left out on a rank that only receives."""
    transfer: Transfer = node.attributes["transfer"]
    kind, world = transfer.move.kind, current_world()
    assert world is not None, "a process on its own runs the whole graph"
    shape = tuple(dims.evaluate(dim, sizes) for dim in node.output.shape)
    with world.communicating(f"the {kind.value} of {node.source}"):
        link = _link(transfer, world, device, home)
        adopted = [link.adopt(x) for x in operands]
        with link.active():
            result = link.empty(shape, node.output.dtype)
            target, sources = link.buffer(result), [link.buffer(x) for x in adopted]
            if kind is Kind.SEND_RECEIVE:
                ranks, (sent, received) = transfer.group(world.rank), transfer.messages(world.rank, sizes)
                _send_and_receive(link, transfer, ranks, [(x, sources[0]) for x in sent], received, target)
            elif 0 not in shape:  # Pieces are equal, so it is empty on all ranks or on none.
                _collective(link, transfer, target, sources[0])
    return result


def _link(transfer: Transfer, world: World, device: Executor, home: Home) -> Link:
    ranks = transfer.group(world.rank)
    return link_for(world, ranks, device, home, slices=transfer.move.kind is Kind.SEND_RECEIVE)


def _collective(link: Link, transfer: Transfer, target: Any, source: Any) -> None:
    kind, waiting = transfer.move.kind, transfer.move.source.sharding.reduction
    reduction = cast(Reduction, "sum" if waiting == "avg" else waiting)
    if kind is Kind.ALL_REDUCE:
        link.collectives.all_reduce(target, source, reduction)
    elif kind is Kind.REDUCE_SCATTER:
        link.collectives.reduce_scatter(target, source, reduction)
    elif kind is Kind.ALL_GATHER:
        link.collectives.all_gather(target, source)
    else:
        link.collectives.all_to_all(target, source)


def _send_and_receive(
    link: Link,
    transfer: Transfer,
    ranks: Sequence[int],
    sent: Sequence[tuple[Message, Any]],
    received: Sequence[Message],
    target: Any,
) -> None:
    """A send may wait for its receive, so all ranks keep one order. Its rounds pair the ranks off."""
    pieces = {(x.sender, x.receiver): source[(*x.key, ...)] for x, source in sent}
    places = {(x.sender, x.receiver): target[(*x.key, ...)] for x in received}
    for sender, receiver in sorted({*pieces, *places}, key=lambda pair: (pair[0] ^ pair[1], pair)):
        pair = sender, receiver
        if sender == receiver:
            places[pair][...] = pieces[pair]
            continue
        dense = link.empty(tuple((pieces if pair in pieces else places)[pair].shape), transfer.whole.dtype)
        buffer = link.buffer(dense)
        if pair in pieces:
            buffer[...] = pieces[pair]
            link.collectives.send(buffer, ranks.index(receiver))
        else:
            link.collectives.receive(buffer, ranks.index(sender))
            places[pair][...] = buffer
