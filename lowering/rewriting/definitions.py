"""Composite ops as the formulas that people write for them."""

import math
from typing import Any

import numpy as np

from ...shapes import idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Facts
from ...shapes.dtypes import widened
from ...shapes.from_numpy import Tensor
from ...shapes.graph import Graph, Node
from ..decompose import decompose

COMPOSITES = frozenset(
    {"sigmoid", "gelu", "mean", "variance", "softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm"}
)


def definition_of(composite: Node, facts: Facts) -> Graph:
    """It is the op's decomposition, but for the tanh form of GELU, which kernels compute in another way."""
    builder = GraphBuilder(facts=facts)
    value = builder.input("x", composite.inputs[0].type)
    if composite.op == "gelu" and composite.attributes["approximate"]:
        x: Any = Tensor(builder, idioms.cast(builder, value, widened(value.dtype)))
        y = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        return builder.finish([y.value])
    return decompose(builder.finish([builder.add(composite.op, value, **composite.attributes)]))
