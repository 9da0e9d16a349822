"""Whether a device can run a graph. Some ops have a shape rule only, and some have no kernel."""

from collections.abc import Callable, Sequence

from . import dims
from .errors import UnsupportedError
from .graph import Graph, Node, Source
from .registry import map_dims, op_named


def require_runnable(graph: Graph, *, as_kernels: Callable[[], bool]) -> None:
    """Raise `UnsupportedError` unless every node of a pruned graph can run.

    `as_kernels` is asked only where it matters, since looking for a GPU takes time.
    """
    if sources := [node.source for node in graph.nodes if not op_named(node.op).evaluates]:
        raise _refusal(sources, "has a shape rule but cannot run")
    if graph.data_sizes and (sources := [node.source for node in graph.nodes if _is_sized_by_data(node)]):
        if all(size.from_rounding for size in graph.data_sizes):
            raise _refusal(sources, "has a size for which float rounding leaves no closed form")
        raise _refusal(sources, "has a size that depends on data")
    sources = [node.source for node in graph.nodes if not op_named(node.op).kernel]
    if sources and as_kernels():
        raise _refusal(sources, "has no CUDA kernel, and runs only with device='cpu'")


def _is_sized_by_data(node: Node) -> bool:
    used = [dim for output in node.outputs for dim in output.shape]
    map_dims(node.attributes, used.append)
    return any(map(dims.depends_on_data, used))


def _refusal(sources: Sequence[Source], why: str) -> UnsupportedError:
    names = ", ".join(sorted({source.op for source in sources}))
    return UnsupportedError(f"cannot compile the model: {sources[0]} {why} (all such ops: {names})")
