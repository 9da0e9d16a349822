"""Writes ONNX graphs a node at a time."""

from collections.abc import Mapping, Sequence
from itertools import count
from random import Random
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Shape: TypeAlias = tuple[Any, ...]
"""A dim is an integer, a label, or None if the writer does not follow it. Equal labels are equal sizes."""

OPEN_END = 2**62


class Tensor(NamedTuple):
    name: str
    shape: Shape


class Writer:
    """A subclass has a method for each kind of step. That extends a tensor, or gives None if it cannot."""

    def __init__(self, chance: Random, inputs: Mapping[str, Shape]) -> None:
        self.chance, self.inputs = chance, [Tensor(*pair) for pair in inputs.items()]
        self.known = list(self.inputs)
        self.nodes: list[NodeProto] = []
        self._weights: list[TensorProto] = []
        self._numbers = count()

    def grow(self, steps: int, kinds: Sequence[str]) -> list[Tensor]:
        made: list[Tensor] = []
        while len(made) < steps:
            x = self.chance.choice(self.known[-2:] if made and self.chance.random() < 0.75 else self.known)
            if new := getattr(self, self.chance.choice(kinds))(x):
                made.append(new)
                self.known.append(new)
        return made

    def model(self, outputs: Sequence[Tensor]) -> ModelProto:
        inputs = [declared(*x) for x in self.inputs]
        results = [declared(x.name, [None] * len(x.shape)) for x in outputs]
        graph = helper.make_graph(self.nodes, "random", inputs, results, self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """An operand is a tensor, a name, or the elements of a constant."""
        return self.op_with(1, kind, *operands, **attributes)[0]

    def op_with(self, outputs: int, kind: str, *operands: Any, **attributes: Any) -> list[str]:
        names = [self.fresh(kind) for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, [*map(self._name, operands)], names, **attributes))
        return names

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def flip(self) -> bool:
        return self.chance.random() < 0.5

    def size(self, x: Tensor | str, axis: int | list[int]) -> str:
        return self.op("Gather", self.op("Shape", x), axis)

    def _name(self, operand: Any) -> str:
        if isinstance(operand, str | Tensor):
            return operand if isinstance(operand, str) else operand.name
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self._weights.append(numpy_helper.from_array(array, self.fresh("w")))
        return self._weights[-1].name


def declared(name: str, shape: Sequence[Any], dtype: int = TensorProto.FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def input_shapes(model: ModelProto, sizes: Mapping[str, int]) -> dict[str, list[int]]:
    return {
        x.name: [sizes[d.dim_param] if d.dim_param else d.dim_value for d in x.type.tensor_type.shape.dim]
        for x in model.graph.input
    }
