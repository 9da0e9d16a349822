"""The same graph in float64, for a model whose reference runs only in the model's own types."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from dimfuse._agreement import in_float64, wide_type
from dimfuse.shapes.graph import Graph, Node, Value


def widened(graph: Graph) -> Graph:
    @cache
    def value(x: Value) -> Value:
        return Value(replace(x.type, dtype=wide_type(x.dtype)), x.name)

    def attribute(x: Any) -> Any:
        if isinstance(x, Graph):
            inputs, outputs = tuple(map(value, x.inputs)), tuple(map(value, x.outputs))
            return replace(x, inputs=inputs, nodes=tuple(map(node, x.nodes)), outputs=outputs)
        return wide_type(x) if isinstance(x, np.dtype) else in_float64(x)

    def node(old: Node) -> Node:
        attributes = {name: attribute(x) for name, x in old.attributes.items()}
        inputs, outputs = tuple(map(value, old.inputs)), tuple(map(value, old.outputs))
        return replace(old, inputs=inputs, attributes=attributes, outputs=outputs)

    wide: Graph = attribute(graph)
    return wide
