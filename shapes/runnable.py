"""Whether a device can run a graph. Some ops have a shape rule only, and some only a kernel."""

from collections.abc import Iterator, Sequence

from .errors import UnsupportedError
from .graph import Graph, Node, Source
from .liveness import data_sizes_in, formulas_of, turn_sizes

CUSTOM_OP_HINT = "define it with dimfuse.custom_op, and load that with --plugin"


def require_runnable(graph: Graph) -> None:
    """Raise `UnsupportedError` unless every node of a pruned graph can run on some device."""
    nodes = list(_every_node(graph))
    if sources := [node.source for node in nodes if node.op == "opaque"]:
        raise _refusal(sources, "has a shape rule but cannot run")
    if graph.data_sizes or graph.has_flow:
        bound = {symbol for node in nodes for symbol in (*node.binds, *turn_sizes(node))}
        if sources := [node.source for node in nodes if not data_sizes_in(formulas_of(node)) <= bound]:
            raise _refusal(sources, "has a size that cannot be computed")


def require_evaluable(graph: Graph) -> None:
    """Raise `UnsupportedError` unless NumPy can run every node of a pruned graph without flow."""
    if sources := [node.source for node in graph.nodes if node.op == "opaque"]:
        raise _refusal(sources, "has a shape rule but cannot run")
    if sources := [node.source for node in graph.nodes if node.op == "custom_kernel"]:
        raise _refusal(sources, "has only a CUDA kernel; other devices need a decomposition or an evaluation")


def host_remarks(graph: Graph) -> list[str]:
    """For `explain`, where users' ops that have no kernel would otherwise not show."""
    sources = dict.fromkeys(node.source for node in _every_node(graph) if node.op == "custom_on_host")
    return [
        f"{source} has only an evaluation, so the host waits for its inputs and runs it" for source in sources
    ]


def _every_node(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for subgraph in node.subgraphs if node.on_host else ():
            yield from _every_node(subgraph)


def _refusal(sources: Sequence[Source], why: str) -> UnsupportedError:
    names = ", ".join(sorted({source.op for source in sources}))
    return UnsupportedError(f"cannot compile the model: {sources[0]} {why} (all such ops: {names})")
