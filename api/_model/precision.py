"""The `dtype` of `compile`, and the arguments that it lets a model take in either precision."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph, Source, Value
from dimfuse.shapes.tensor import TensorType

_CHOICES = {dtype.name: dtype for dtype in (FLOAT32, FLOAT16, BFLOAT16)}


def half_type(request: Any) -> DType | None:
    """None if the file's own types are to be used. `request` is a name, or a type of NumPy's or torch's."""
    name = "float32" if request is None else getattr(request, "__name__", None) or _name(request)
    if name not in _CHOICES:
        raise InputError(f"dtype must be 'float16', 'bfloat16' or 'float32', not {request!r}")
    return None if name == "float32" else _CHOICES[name]


class _Conversion(NamedTuple):
    position: int
    unwanted: str
    graph: Graph
    dispatcher: Dispatcher


class EitherPrecision:
    """Converts each argument that is float32 where the graph takes `half`, or the other way round."""

    def __init__(
        self, inputs: Sequence[Value], half: DType, device: DeviceLike, cache_dir: Path | None
    ) -> None:
        other = {FLOAT32: half, half: FLOAT32}

        def conversion(position: int, x: Value) -> _Conversion:
            graph = _converting(x, other[x.dtype])
            dispatcher = Dispatcher(lambda _: graph, device, cache_dir=cache_dir)
            return _Conversion(position, other[x.dtype].name, graph, dispatcher)

        self._conversions = [conversion(k, x) for k, x in enumerate(inputs) if x.dtype in other]
        self._name = cache(_name)

    def __call__(self, arrays: list[Any]) -> list[Any]:
        for position, unwanted, graph, dispatcher in self._conversions:
            x = arrays[position]
            if self._name(getattr(x, "dtype", None)) == unwanted:
                on_host = isinstance(x, np.ndarray | np.generic)
                arrays[position] = x.astype(graph.outputs[0].dtype) if on_host else dispatcher([x])[1][0]
        return arrays

    def programs(self) -> Iterator[tuple[Dispatcher, Graph]]:
        """One conversion of each type and shape: the others need the same kernels."""
        yield from {x.graph.inputs[0].type: (x.dispatcher, x.graph) for x in self._conversions}.values()


def _converting(wanted: Value, given: DType) -> Graph:
    """Its dims have the model's names, so that the model's ranges serve. The model checks the formulas."""
    shape = (x if x.is_Atom else dims.symbol(f"axis {k}") for k, x in enumerate(wanted.shape))
    builder = GraphBuilder()
    with builder.at(Source("input", wanted.name)):
        x = builder.input(wanted.name, TensorType(given, tuple(shape)))
        return builder.finish([builder.add("cast", x, dtype=wanted.dtype)])


def _name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")
