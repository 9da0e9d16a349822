"""Kernels for one op, for those who use a GPU as they would a plug-in. Programs get fused ones instead."""

from collections.abc import Sequence
from functools import lru_cache

from ...codegen.planner import Planner
from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import INT64
from ...shapes.errors import UnsupportedError
from ...shapes.graph import Graph
from ...shapes.signature import Argument
from ...shapes.tensor import TensorType
from ..operation import Kernel, Operation, graph_of
from .addresses import fault_slots
from .executor import CudaExecutor

_MOST_GENERATORS = 64


class SingleOps:
    def __init__(self, executor: CudaExecutor) -> None:
        self._executor = executor
        self.generator = lru_cache(_MOST_GENERATORS)(self._generator)

    def kernel(self, operation: Operation) -> Kernel | None:
        graph = graph_of(operation.name, operation.inputs, operation.attributes)
        try:
            return self._kernel(graph, [Argument.contiguous(x.dtype, x.shape) for x in operation.inputs])
        except UnsupportedError:
            return None

    def _generator(self, count: int) -> Kernel:
        """It takes a seed and an offset in place of addresses."""
        builder = GraphBuilder()
        key = [builder.input(name, TensorType(INT64, ())) for name in ("seed", "offset")]
        graph = builder.finish([builder.add("philox", *key, builder.add("iota", size=count, dtype=INT64))])
        kernel = self._kernel(graph, [Argument(INT64, (), (), by_value=True)] * 2)
        assert kernel is not None
        return kernel

    def _kernel(self, graph: Graph, arguments: Sequence[Argument]) -> Kernel | None:
        """None where an index may be out of range, which only a whole call can report."""
        pool = self._executor.pool
        plan = Planner(graph).plan(arguments, self._executor.limits)
        if fault_slots(plan):
            return None
        steps = self._executor.bare_steps(plan, len(arguments))

        def queue(output: int, inputs: Sequence[int], stream: int) -> None:
            arena = pool.allocate(plan.arena_bytes, stream)
            with pool.context:
                steps.queue([*inputs, output], stream, arena.address)

        return queue
