"""One run of a function inside a trace, and the way back from its results to its arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dimfuse._jit.nesting import Skeleton, flatten
from dimfuse._jit.traced_nests import filled, flattened, is_value
from dimfuse.lowering.gradients import is_differentiable, variable, vector_jacobian_product
from dimfuse.lowering.sharding.marks import has_placements
from dimfuse.shapes import idioms
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.errors import TraceError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.promotion import dtype_of
from dimfuse.shapes.from_numpy.tracing import active_builder, adopt
from dimfuse.shapes.graph import Source, Value


def has_gradient(leaf: object) -> bool:
    return is_value(leaf) and is_differentiable(dtype_of(leaf))


class Nests(NamedTuple):
    """How the arguments and the results of a function are nested."""

    arguments: Skeleton
    varying: tuple[bool, ...]  # For each leaf of the arguments, whether it has a gradient.
    results: Skeleton

    def cotangents(self, cotangent: Any) -> list[Any]:
        return self.results.leaves_of(cotangent, lambda x: x is None or is_value(x), "the cotangent")

    def gradients(self, found: Sequence[Any]) -> Any:
        """One for each argument, with None for all in it that is no float."""
        remaining = iter(found)
        return self.arguments.fill(next(remaining) if varies else None for varies in self.varying)


class Tape:
    def __init__(
        self,
        builder: GraphBuilder,
        source: Source,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        has_aux: bool,
    ) -> None:
        self._builder, self._source = builder, source
        leaves: list[Any] = []
        skeleton = flatten(tuple(arguments), lambda x: True, leaves)
        varying = tuple(map(has_gradient, leaves))
        self.variables: list[Value] = []
        with builder.at(source):
            for position in (k for k, varies in enumerate(varying) if varies):
                self.variables.append(variable(builder, adopt(builder, leaves[position])))
                leaves[position] = Tensor(builder, self.variables[-1], writable=False)
        result, self.aux = function(*skeleton.fill(iter(leaves))), None
        if has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TraceError(f"{source}: with has_aux, the function must return a pair, got {result!r}")
            result, self.aux = result
        results, self.outputs = flattened(builder, result)
        self._is_on_mesh = has_placements(builder.finish([]))
        self.nests = Nests(skeleton, varying, results)
        self.result = filled(builder, results, self.outputs)

    def pullback(self, cotangent: Any) -> Any:
        """The gradient of each argument, for a `cotangent` that is nested and shaped like the result."""
        builder = self._builder
        if active_builder() is not builder or not all(map(builder.producer, self.variables)):
            raise TraceError(f"the pullback of {self._source} was called outside the function that made it")
        seeds = [None if x is None else adopt(builder, x) for x in self.nests.cotangents(cotangent)]
        return self.nests.gradients([Tensor(builder, x) for x in self.backward(seeds)])

    def backward(self, seeds: Sequence[Value | None]) -> list[Value]:
        """The gradients of `variables`, given a cotangent for each of `outputs`."""
        with self._builder.at(self._source):
            fitting = list(map(self._fitting, seeds, self.outputs, self.nests.results.paths("the cotangent")))
            return vector_jacobian_product(
                self._builder, self.outputs, fitting, self.variables, on_mesh=self._is_on_mesh
            )

    def _fitting(self, seed: Value | None, output: Value, path: str) -> Value | None:
        if seed is None or not is_differentiable(output.dtype):
            return None
        ctx = self._builder.context
        if seed.rank != output.rank:
            raise ctx.error(f"{path} must have the shape of {output.type}, got {seed.type}")
        for axis, sizes in enumerate(zip(output.shape, seed.shape, strict=True)):
            ctx.require_equal(*sizes, what=f"axis {axis} of {path} and of the result")
        return idioms.cast(self._builder, seed, output.dtype)
