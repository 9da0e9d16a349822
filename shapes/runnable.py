"""Whether a device can run a graph. Some ops have a shape rule only, and some have no kernel."""

from collections.abc import Callable, Iterator, Sequence

from .errors import UnsupportedError
from .graph import Graph, Node, Source
from .liveness import data_sizes_in, formulas_of, turn_sizes
from .registry import op_named


def require_runnable(graph: Graph, *, as_kernels: Callable[[], bool]) -> None:
    """Raise `UnsupportedError` unless every node of a pruned graph can run.

    `as_kernels` is asked only where it matters, since looking for a GPU takes time.
    """
    nodes = list(_every_node(graph))
    ops = [(node.source, op_named(node.op)) for node in nodes if not node.on_host]
    if sources := [source for source, op in ops if not op.evaluates]:
        raise _refusal(sources, "has a shape rule but cannot run")
    if graph.data_sizes or len(ops) < len(nodes):
        bound = {symbol for node in nodes for symbol in (*node.binds, *turn_sizes(node))}
        if sources := [node.source for node in nodes if not data_sizes_in(formulas_of(node)) <= bound]:
            raise _refusal(sources, "has a size that cannot be computed")
    sources = [source for source, op in ops if not op.kernel]
    if sources and as_kernels():
        raise _refusal(sources, "has no CUDA kernel, and runs only with device='cpu'")


def _every_node(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for subgraph in node.subgraphs if node.on_host else ():
            yield from _every_node(subgraph)


def _refusal(sources: Sequence[Source], why: str) -> UnsupportedError:
    names = ", ".join(sorted({source.op for source in sources}))
    return UnsupportedError(f"cannot compile the model: {sources[0]} {why} (all such ops: {names})")
