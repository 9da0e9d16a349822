"""The call that a page is made for, of a model or of a jitted function."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from dimfuse._memory.metering import Meter
from dimfuse._memory.report import MemoryReport
from dimfuse._model.model import Model, meter_of, preview_of
from dimfuse._preview import Preview
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.signature import Argument


class Call(NamedTuple):
    preview: Preview
    inputs: int
    """How many of the graph's inputs the caller passes. The rest stand for weights that could not be read."""
    memory: Callable[[], MemoryReport]

    def obstacle(self) -> str | None:
        """What keeps it from being one host program on dense arrays, which the page can follow."""
        graph, arguments = self.preview.graph, self.preview.arguments
        if self.preview.dispatcher.partition(graph, arguments):
            return "runs on a mesh"
        if any(x.misalignment or not x.is_dense for x in arguments):
            return "is given a strided or misaligned array"
        return "has control flow, or sizes or ops that need the host" if graph.has_flow else None


def model_call(model: Model, sizes: Mapping[str, int], data_sizes: Mapping[str, int]) -> Call:
    preview = preview_of(model, sizes)._replace(data_sizes=data_sizes)
    return Call(preview, len(model.inputs), lambda: meter_of(model).report({**sizes, **data_sizes}))


def traced_call(graph: Graph, arguments: Sequence[Argument]) -> Call:
    preview = Preview(Dispatcher(lambda _: graph, "cpu"), graph, arguments)
    return Call(preview, len(arguments), lambda: Meter(graph, (), preview.dispatcher).report_of(arguments))
