"""The backward pass of a `vjp` that is called on arrays: a second compiled graph, which runs later."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dimfuse._jit.function import is_input
from dimfuse._jit.nesting import flatten
from dimfuse._jit.tape import Tape
from dimfuse.lowering.gradients import is_differentiable, split
from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.context import ShapeContext
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_numpy import Traced
from dimfuse.shapes.graph import Value


class Primals:
    """A copy on a GPU costs a pass, so torch's tensors, which count their writes, are watched instead."""

    def __init__(self, primals: tuple[Any, ...]) -> None:
        leaves: list[Any] = []
        self._skeleton = flatten(primals, is_input, leaves)
        self._leaves = list(map(_snapshot, leaves))
        self._versions = list(map(_version, leaves))

    def inputs(self) -> list[Any]:
        for position, (x, version) in enumerate(zip(self._leaves, self._versions, strict=True)):
            if _version(x) != version:
                path = list(self._skeleton.paths("primals"))[position]
                raise InputError(f"{path} was written to between vjp and its pullback; pass a clone to vjp")
        return self._leaves

    def nested(self) -> Any:
        return self._skeleton.fill(iter(self.inputs()))


def _snapshot(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.copy("K")
    return x.copy() if hasattr(x, "copy") and not isinstance(x, Traced) else x  # CuPy's and PyCUDA's.


def _version(x: Any) -> int | None:
    """torch counts the writes to a tensor, unless that was made in inference mode."""
    try:
        return getattr(x, "_version", None)
    except RuntimeError:
        return None


class Backward:
    """Made while the forward pass is traced. That must return `residuals` too."""

    def __init__(self, builder: GraphBuilder, tape: Tape, device: DeviceLike) -> None:
        forward, scope = builder.finish([]), builder.supposing(dims.TRUE)
        scope.context.example = None  # It has no sizes for the cotangents.
        with builder.inside(scope) as ctx:
            paths = tape.nests.results.paths("cotangent")
            self._seeds = [_input_like(ctx, x, path) for x, path in zip(tape.outputs, paths, strict=True)]
            own = scope.graph((), tape.backward(self._seeds))
        joint = replace(
            own,
            inputs=(*forward.inputs, *filter(None, self._seeds)),
            nodes=forward.nodes + own.nodes,
            constraints=forward.constraints + own.constraints,
            assumptions=forward.assumptions + own.assumptions,
            guards=forward.guards,
            data_sizes=forward.data_sizes + own.data_sizes,
        )
        self.residuals, graph = split(joint, forward.nodes)
        self.nests = tape.nests
        self._dispatcher = Dispatcher(lambda arguments: graph, device)

    def __call__(
        self, inputs: Sequence[Any], residuals: Sequence[Any], shapes: Sequence[Any], cotangent: Any
    ) -> Any:
        """`shapes` are those that the results had."""
        given = zip(self.nests.cotangents(cotangent), self._seeds, shapes, strict=True)
        seeds = [_as_argument(x, seed, tuple(shape)) for x, seed, shape in given if seed is not None]
        return self.nests.gradients(self._dispatcher([*inputs, *seeds, *residuals])[1])


def _input_like(ctx: ShapeContext, output: Value, name: str) -> Value | None:
    """A size that depends on data is not known on entry, so it gets a symbol of its own."""
    if not is_differentiable(output.dtype):
        return None
    shape = list(output.shape)
    for axis in (k for k, size in enumerate(output.shape) if dims.depends_on_data(size)):
        shape[axis] = dims.symbol(f"{name}.shape[{axis}]")
        ctx.facts.declare(shape[axis])
    return Value(output.type.with_shape(tuple(shape)), name)


def _as_argument(cotangent: Any, seed: Value, shape: tuple[int, ...]) -> Any:
    if cotangent is None:
        return np.broadcast_to(np.zeros((), seed.dtype), shape)
    if isinstance(cotangent, np.ndarray | np.generic | int | float | complex):
        cotangent = np.asarray(cotangent, seed.dtype)
    if tuple(cotangent.shape) != shape:
        raise InputError(f"the {seed.name} must have the shape {list(shape)}, got {list(cotangent.shape)}")
    return cotangent
