"""`compile`: an ONNX model or a Paddle program, translated once for all sizes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dimfuse._loading import ModelLike, load
from dimfuse._memory.metering import Meter
from dimfuse._memory.report import MemoryReport
from dimfuse._model.precision import EitherPrecision, half_type
from dimfuse._passes import Passes, checked
from dimfuse._preview import Preview
from dimfuse._sizes import complete_sizes
from dimfuse.codegen.cuda.prelude import translation_unit
from dimfuse.codegen.explain import Explanation
from dimfuse.lowering.half import in_half
from dimfuse.lowering.rewriting import apply_all
from dimfuse.lowering.simplify import prune
from dimfuse.runtime.arrays import describe, is_array
from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.runtime.overlap import overlapped
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.dtypes import COMPUTABLE
from dimfuse.shapes.errors import InputError, ModelError, UnsupportedError
from dimfuse.shapes.from_numpy import Traced
from dimfuse.shapes.frontend import MissingDataError, Program, Translation, Unknown
from dimfuse.shapes.graph import Graph, Value
from dimfuse.shapes.runnable import require_runnable
from dimfuse.shapes.signature import Argument


class Model:
    """What `compile` returns. Call it with its inputs by name; it returns a dict of its outputs."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def __init__(
        self,
        program: Program,
        device: DeviceLike = None,
        *,
        dtype: Any = None,
        keep_on_device: Iterable[str] = (),
        cache_dir: str | PathLike[str] | None = None,
        passes: Passes = None,
    ) -> None:
        half, in_order, translation = half_type(dtype), checked(passes), program.translate()
        _require_runnable(translation)
        self.inputs, self.outputs = translation.inputs, translation.outputs
        kept = _positions(keep_on_device, self.outputs)
        graph, absent = _with_weights(prune(translation.graph))
        graph = apply_all(in_order, graph)
        if half is not None:
            graph = in_half(graph, half, kept=kept, weights=absent)
        self._graph, self._input_names = graph, set(self.inputs)
        self._absent = dict(zip(graph.inputs[len(self.inputs) :], absent.values(), strict=True))
        folder, passed = None if cache_dir is None else Path(cache_dir), graph.inputs[: len(self.inputs)]
        self._adapt = None if half is None else EitherPrecision(passed, half, device, folder)
        self._dispatcher = Dispatcher(lambda arguments: graph, device, kept=kept, cache_dir=folder)
        require_runnable(graph)

    def __call__(self, /, *args: Any, **inputs: Any) -> dict[str, Any]:
        if args:
            raise InputError(f"pass the inputs by name: {list(self.inputs)}")
        self._require_weights()
        try:
            _, results = self._dispatcher(self._in_order(inputs))
        except InputError:
            if any(isinstance(x, Traced) for x in inputs.values()):
                raise UnsupportedError("a compiled model cannot be called inside jit or grad") from None
            raise
        return dict(zip(self.outputs, results, strict=True))

    def map(self, batches: Iterable[Mapping[str, Any]], /) -> Iterator[dict[str, Any]]:
        """The outputs for each dict of inputs, lazily and in order. Copies overlap with the GPU's work."""
        with closing(overlapped(self._dispatcher.runner, map(self._of_batch, batches))) as finished:
            for results in finished:
                yield dict(zip(self.outputs, results, strict=True))

    def sizes(self, /, **given: int) -> dict[str, int]:
        """A size for every input dim: those given, and for the rest one near 64 that the model accepts."""
        symbols = dict.fromkeys(dim for x in self._graph.inputs for dim in x.shape if dim.is_Symbol)
        return {symbol.name: size for symbol, size in complete_sizes(self._graph, [*symbols], given).items()}

    def cuda_source(self, /, **given: Any) -> str:
        """The kernels that a call would launch, as one CUDA file. It needs no GPU and no weights.

        Give either the sizes of dims, which `sizes` completes, or all the inputs of the call.
        """
        return translation_unit(self._preview(given).kernels())

    def cuda_files(self, /, **given: Any) -> dict[str, str]:
        """Like `cuda_source`, with a file for each kernel, by file name."""
        return {f"{kernel.name}.cu": translation_unit([kernel]) for kernel in self._preview(given).kernels()}

    def explain(self, /, **given: Any) -> Explanation:
        """The kernels of a call: their ops, traffic and schedules. It takes what `cuda_source` takes."""
        return self._preview(given).explain()

    def memory(self, /, **given: Any) -> MemoryReport:
        """The peak memory and the FLOPs of a call on a GPU, at sizes that `sizes` completes.

        With `mesh=`, and `placements=` for its inputs by name, those of each rank of that mesh.
        """
        mesh, placements = (
            None
            if isinstance(given.get(name), int | np.integer)
            else given.pop(name, None)  # Or it is a dim.
            for name in ("mesh", "placements")
        )
        return meter_of(self).on(mesh, placements).report(given)

    def largest(self, dim: str, budget: int | str, /, **given: int) -> int | None:
        """The largest `dim` at which a call and the weights fit in `budget`, as "8GiB". None if all do."""
        return meter_of(self).fit(dim, budget, given).size

    def warm_up(
        self, ranges: Mapping[str, Any] | None = None, /, *, gpu: str | None = None, **more: Any
    ) -> int:
        """Compile and load all that calls in these ranges need: ``warm_up(batch=(1, 64), seq=(1, 512))``.

        With `gpu`, such as "a100", it only fills the cache for that GPU. It returns the number of kernels.
        """
        from dimfuse._model.warm_up import warm_up

        self._require_weights()
        conversions = self._adapt.programs() if self._adapt else ()
        return warm_up(self._dispatcher, self._graph, {**(ranges or {}), **more}, gpu, conversions)

    def write_library(
        self,
        folder: str | PathLike[str],
        ranges: Mapping[str, Any] | None = None,
        *,
        name: str = "model",
        gpu: str | None = None,
    ) -> int:
        """Write a C library that runs the model at any size. It returns the number of kernels."""
        from dimfuse._model.standalone import write_library

        self._require_weights()
        names = self.inputs, self.outputs
        return write_library(
            self._dispatcher, self._graph, *names, Path(folder), ranges or {}, name=name, gpu=gpu
        )

    def __repr__(self) -> str:
        return f"<dimfuse.Model from {list(self.inputs)} to {list(self.outputs)}>"

    def _preview(self, given: Mapping[str, Any]) -> Preview:
        if any(is_array(x) and not isinstance(x, np.generic) for x in given.values()):
            arguments = [*map(describe, self._in_order(given)), *(_dense(x, {}) for x in self._absent)]
        else:
            sizes = {dims.symbol(name): size for name, size in self.sizes(**given).items()}
            arguments = [_dense(x, sizes) for x in self._graph.inputs]
        bind(self._graph, arguments)
        return Preview(self._dispatcher, self._graph, arguments)

    def _require_weights(self) -> None:
        for reason in self._absent.values():
            raise ModelError(f"the model cannot run without its weights: {reason}")

    def _of_batch(self, inputs: Mapping[str, Any]) -> list[Any]:
        self._require_weights()
        if not isinstance(inputs, Mapping):
            raise InputError(f"a batch must be a dict of {list(self.inputs)}, not a {type(inputs).__name__}")
        return self._in_order(inputs)

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        if inputs.keys() != self._input_names:
            faults = [f"{name!r} is missing" for name in self.inputs if name not in inputs]
            faults += [f"{name!r} is not one of them" for name in inputs if name not in self._input_names]
            raise InputError(f"the model's inputs are {list(self.inputs)}, but {' and '.join(faults)}")
        arrays = [inputs[name] for name in self.inputs]
        return self._adapt(arrays) if self._adapt else arrays


def compile(
    model: ModelLike,
    device: DeviceLike = None,
    *,
    dtype: Any = None,
    keep_on_device: Iterable[str] = (),
    cache_dir: str | PathLike[str] | None = None,
    passes: Passes = None,
) -> Model:
    """Compile an ONNX model or a Paddle program, a path or an `onnx.ModelProto`, for all sizes at once.

    `device` is "cuda" or "cpu"; by default, a GPU where there is one. Kernels are built when first needed.
    `dtype` is "float16" or "bfloat16" to run a float32 model in half precision. The outputs that
    `keep_on_device` names stay on the GPU, to be passed to a later call. Kernels are kept in `cache_dir`.
    `passes`, from `rewrite` and `options`, are applied in order, to the model in the file's own types.
    """
    return Model(
        load(model), device, dtype=dtype, keep_on_device=keep_on_device, cache_dir=cache_dir, passes=passes
    )


def meter_of(model: Model) -> Meter:
    return Meter(model._graph, model._absent.keys(), model._dispatcher)


def preview_of(model: Model, given: Mapping[str, Any]) -> Preview:
    return model._preview(given)


def _positions(names: Iterable[str], outputs: tuple[str, ...]) -> frozenset[int]:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in outputs:
            raise InputError(f"keep_on_device names {name!r}, but the model's outputs are {list(outputs)}")
    return frozenset(map(outputs.index, names))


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
