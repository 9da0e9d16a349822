"""`compile`: an ONNX model, translated once for all sizes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dimfuse._sizes import complete_sizes
from dimfuse.codegen.cuda.prelude import translation_unit
from dimfuse.codegen.explain import Explanation, explain
from dimfuse.codegen.plan import KernelSource, KernelStep
from dimfuse.codegen.planner import Planner
from dimfuse.lowering.limits import DeviceLimits
from dimfuse.lowering.simplify import prune
from dimfuse.runtime.arrays import describe, is_array
from dimfuse.runtime.device import Device
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.dtypes import COMPUTABLE
from dimfuse.shapes.errors import InputError, ModelError, UnsupportedError
from dimfuse.shapes.from_onnx import (
    MissingDataError,
    ModelFile,
    ModelLike,
    Translation,
    Unknown,
    load,
    translate,
)
from dimfuse.shapes.graph import Graph, Value
from dimfuse.shapes.runnable import require_runnable
from dimfuse.shapes.signature import Argument


class Model:
    """What `compile` returns. Call it with its inputs by name; it returns a dict of its outputs."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def __init__(self, model: ModelFile, device: str | Device | None = None) -> None:
        translation = translate(model)
        _require_runnable(translation)
        graph, self._absent = _with_weights(prune(translation.graph))
        self.inputs, self.outputs = translation.inputs, translation.outputs
        self._input_names = set(self.inputs)
        self._graph = graph
        self._dispatcher = Dispatcher(lambda arguments: graph, device)
        require_runnable(graph, as_kernels=self._dispatcher.needs_kernels)

    def __call__(self, /, *args: Any, **inputs: Any) -> dict[str, Any]:
        if args:
            raise InputError(f"pass the inputs by name: {list(self.inputs)}")
        for reason in self._absent.values():
            raise ModelError(f"the model cannot run without its weights: {reason}")
        _, results = self._dispatcher(self._in_order(inputs))
        return dict(zip(self.outputs, results, strict=True))

    def sizes(self, /, **given: int) -> dict[str, int]:
        """A size for every input dim: those given, and for the rest one near 64 that the model accepts."""
        symbols = dict.fromkeys(dim for x in self._graph.inputs for dim in x.shape if dim.is_Symbol)
        return {symbol.name: size for symbol, size in complete_sizes(self._graph, [*symbols], given).items()}

    def cuda_source(self, /, **given: Any) -> str:
        """The kernels that a call would launch, as one CUDA file. It needs no GPU and no weights.

        Give either the sizes of dims, which `sizes` completes, or all the inputs of the call.
        """
        return translation_unit(self._kernels(given))

    def cuda_files(self, /, **given: Any) -> dict[str, str]:
        """Like `cuda_source`, with a file for each kernel, by file name."""
        return {f"{kernel.name}.cu": translation_unit([kernel]) for kernel in self._kernels(given)}

    def explain(self, /, **given: Any) -> Explanation:
        """The kernels of a call: their ops, traffic and schedules. It takes what `cuda_source` takes."""
        return explain(*self._planned(given))

    def __repr__(self) -> str:
        return f"<dimfuse.Model from {list(self.inputs)} to {list(self.outputs)}>"

    def _kernels(self, given: Mapping[str, Any]) -> list[KernelSource]:
        planner, arguments, limits = self._planned(given)
        steps = planner.plan(arguments, limits).steps
        return list(dict.fromkeys(step.source for step in steps if isinstance(step, KernelStep)))

    def _planned(self, given: Mapping[str, Any]) -> tuple[Planner, list[Argument], DeviceLimits]:
        if any(is_array(x) and not isinstance(x, np.generic) for x in given.values()):
            arguments = [*map(describe, self._in_order(given)), *(_dense(x, {}) for x in self._absent)]
        else:
            sizes = {dims.symbol(name): size for name, size in self.sizes(**given).items()}
            arguments = [_dense(x, sizes) for x in self._graph.inputs]
        require_runnable(self._graph, as_kernels=lambda: True)
        bind(self._graph, arguments)
        return self._dispatcher.planner(self._graph), arguments, self._dispatcher.limits()

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        if inputs.keys() != self._input_names:
            faults = [f"{name!r} is missing" for name in self.inputs if name not in inputs]
            faults += [f"{name!r} is not one of them" for name in inputs if name not in self._input_names]
            raise InputError(f"the model's inputs are {list(self.inputs)}, but {' and '.join(faults)}")
        return [inputs[name] for name in self.inputs]


def compile(model: ModelLike, device: str | Device | None = None) -> Model:
    """Compile an ONNX model, given as a path or an `onnx.ModelProto`, for every size that it accepts.

    `device` is "cuda" or "cpu"; by default, a GPU where there is one. Kernels are built when first needed.
    """
    return Model(load(model), device)


def _require_runnable(translation: Translation) -> None:
    for name in (*translation.inputs, *translation.outputs):
        tensor = translation.tensors[name]
        if isinstance(tensor, Unknown):
            missing = ", ".join(translation.missing_ops)
            listed = f" (all its unsupported ops: {missing})" if missing else ""
            raise UnsupportedError(f"cannot compile the model: {tensor.reason}{listed}")
        if not isinstance(tensor, Value):
            raise UnsupportedError(f"cannot compile the model: {name!r} is not a tensor")
        if tensor.dtype not in COMPUTABLE:
            raise UnsupportedError(f"cannot compile the model: {name!r} has the type {tensor.dtype.name}")


def _with_weights(graph: Graph) -> tuple[Graph, dict[Value, str]]:
    """Read the weights. Absent ones become inputs, so that the kernels can still be shown."""
    nodes, absent = [], {}
    for node in graph.nodes:
        if node.op != "weight":
            nodes.append(node)
            continue
        try:
            nodes.append(replace(node, op="constant", attributes={"value": node.attributes["load"]()}))
        except MissingDataError as error:
            absent[node.output] = str(error)
    return replace(graph, inputs=(*graph.inputs, *absent), nodes=tuple(nodes)), absent


def _dense(x: Value, sizes: Mapping[dims.Symbol, int]) -> Argument:
    return Argument.contiguous(x.dtype, tuple(dims.evaluate(dim, sizes) for dim in x.shape))
