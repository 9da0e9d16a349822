"""The graphs of a jitted function for one nesting of its arguments and one value of each static one."""

import inspect
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NoReturn

from dimfuse._jit.nesting import Skeleton, flatten
from dimfuse.lowering.rewriting import Pass, apply_all
from dimfuse.runtime.arrays import is_array
from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.binding import guards_hold
from dimfuse.shapes.from_numpy import Traced, trace
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.signature import Argument


class FloatNeededError(Exception):
    """The function needs the value of a float that was meant to vary, so the float must become static."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


class Variant:
    """`call` is the skeleton of ``(args, kwargs)``; `fixed` has its static floats, by position."""

    def __init__(
        self,
        function: Callable[..., Any],
        call: Skeleton,
        fixed: Mapping[int, float],
        device: DeviceLike,
        passes: Sequence[Pass],
    ) -> None:
        self.dispatcher = Dispatcher(self.select, device)
        self.results: dict[Graph, Skeleton] = {}
        self._graphs: dict[Hashable, list[Graph]] = {}  # By which inputs are floats, and which on a mesh.
        self._function = function
        self._call = call
        self._fixed = fixed
        self._passes = passes
        self._names = _leaf_names(function, call)
        self._varying = [position for position in range(len(self._names)) if position not in fixed]
        self._lock = threading.RLock()

    def inputs(self, leaves: list[Any]) -> list[Any]:
        """The leaves that are inputs of the graphs."""
        return [leaves[position] for position in self._varying] if self._fixed else leaves

    def select(self, arguments: Sequence[Argument]) -> Graph:
        """The graph for these ranks and types whose guards hold, traced now if there is none."""
        with self._lock:
            # A float and a NumPy float64 are the same input to a graph, but promote differently.
            kinds = tuple((argument.weak, argument.sharding is None) for argument in arguments)
            graphs = self._graphs.setdefault(kinds, [])
            for graph in graphs:
                if guards_hold(graph, arguments):
                    return graph
            graphs.append(self._trace(arguments))
            return graphs[-1]

    def _trace(self, arguments: Sequence[Argument]) -> Graph:
        skeletons: list[Skeleton] = []
        needed: list[int] = []

        def flat_function(inputs: list[Any]) -> list[Any]:
            leaves = {**self._fixed, **dict(zip(self._varying, inputs, strict=True))}
            args, kwargs = self._call.fill(leaves[position] for position in range(len(leaves)))
            outputs: list[Any] = []
            skeletons.append(flatten(self._function(*args, **kwargs), _is_output, outputs))
            return outputs

        def read_float(index: int) -> NoReturn:
            needed.append(self._varying[index])
            raise FloatNeededError(needed[0])

        try:
            graph = trace(flat_function, arguments, [self._names[k] for k in self._varying], read_float)
        finally:
            if needed:  # The function, or NumPy, may have caught the first error.
                raise FloatNeededError(needed[0])
        graph = apply_all(self._passes, graph)
        self.results[graph] = skeletons[0]
        return graph


def _is_output(x: object) -> bool:
    return isinstance(x, Traced) or is_array(x)


def _leaf_names(function: Callable[..., Any], call: Skeleton) -> list[str]:
    """A distinct name for each leaf, as the function's own code would spell it."""
    positional, keywords = call.children or ()
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Not every built-in has a signature.
        parameters = []
    declared = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    arguments = [
        (declared[k] if k < len(declared) else f"args[{k - len(declared)}]", skeleton)
        for k, skeleton in enumerate(positional.children or ())
    ]
    arguments += zip(keywords.static, keywords.children or (), strict=True)
    names = [path for name, skeleton in arguments for path in skeleton.paths(name)]
    return names if len(set(names)) == len(names) else [f"{name}#{k}" for k, name in enumerate(names)]
