"""Everything of one kind in a model, however deep in subgraphs and functions."""

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto


def graphs_of(model: ModelProto) -> Iterator[GraphProto]:
    """The main graph, and then every subgraph."""
    pending = [graph for function in model.functions for graph in subgraphs_of(function.node)]
    pending.append(model.graph)
    while pending:
        graph = pending.pop()
        yield graph
        pending += subgraphs_of(graph.node)


def subgraphs_of(nodes: Iterable[NodeProto]) -> Iterator[GraphProto]:
    for attribute in _attributes(nodes):
        if attribute.type == AttributeProto.GRAPH:
            yield attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            yield from attribute.graphs


def tensors_of(model: ModelProto) -> Iterator[TensorProto]:
    """The initializers, and the tensors in attributes."""
    graphs = list(graphs_of(model))
    for graph in graphs:
        yield from graph.initializer
    for nodes in (*(graph.node for graph in graphs), *(function.node for function in model.functions)):
        for attribute in _attributes(nodes):
            if attribute.type == AttributeProto.TENSOR:
                yield attribute.t
            elif attribute.type == AttributeProto.TENSORS:
                yield from attribute.tensors


def _attributes(nodes: Iterable[NodeProto]) -> Iterator[AttributeProto]:
    return (attribute for node in nodes for attribute in node.attribute)
