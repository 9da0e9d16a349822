"""The plan of a case as formulas and decision trees, with which the page follows a change of sizes."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

from dimfuse._memory.shares import nbytes
from dimfuse._text import printable
from dimfuse._view.calls import Call
from dimfuse._view.steps import Steps, Wording, leaf
from dimfuse.codegen.plan import WORKSPACE_BYTES
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.ranges.cases import Covered
from dimfuse.codegen.ranges.choices import Choice, Choices, Start
from dimfuse.codegen.ranges.exploration import Fork, Tree, leaves
from dimfuse.codegen.ranges.expressions import Number, apply, folded
from dimfuse.codegen.ranges.space import input_dims, within
from dimfuse.codegen.ranges.traced import Oracle, number_of, traced
from dimfuse.codegen.traffic import kernel_traffic
from dimfuse.lowering.arena import GRANULE
from dimfuse.lowering.flops import Flops, count_flops
from dimfuse.lowering.host import HostProgram, Multiply, Run
from dimfuse.lowering.ir import Buffer
from dimfuse.lowering.limits import DeviceLimits
from dimfuse.lowering.liveness import lifetimes
from dimfuse.lowering.schedules.launch import round_up
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim

_NEVER_ASKED = cast(Oracle, None)
"""For arithmetic without branches."""


def can_follow(program: HostProgram) -> bool:
    return all(isinstance(step, Run | Multiply) for step in program.steps)


class Follower:
    """Writes the cases of calls that pass their arguments as `call` does."""

    def __init__(self, planner: Planner, call: Call, limits: DeviceLimits, steps: Steps) -> None:
        self.planner, self.limits, self.steps = planner, limits, steps
        self.work = 0
        """How many steps and schedules it has written."""
        passed = zip(planner.graph.inputs[: call.inputs], call.preview.arguments, strict=False)
        self._inputs = nbytes(x for x, argument in passed if not argument.weak)
        self._absent = nbytes(planner.graph.inputs[call.inputs :])

    def case(self, case: Covered) -> dict[str, Any]:
        program, table, writer = case.program, self.steps.table, _Writer(self, case)
        constants = {id(array): array.nbytes for array in program.memory.constants.values()}
        figures = {
            "inputs": self._inputs,
            "outputs": dims.add(*(writer.nbytes(output.buffer) for output in program.memory.outputs)),
            "arena": program.arena.nbytes,
            "workspace": dims.ZERO,  # The schedules tell.
            "weights": dims.add(self._absent, *constants.values()),
            "flops": dims.add(*self._flops),
            "productFlops": self._flops.products,
        }
        # The region's formulas take its bounds for granted, so those are tested in the table's own terms.
        bounds = map(within, writer.symbols, case.region.bounds)
        return {
            "holds": [*map(table.of, bounds), *map(writer.add, case.region.conditions)],
            "guards": [{"text": printable(dims.to_text(x)), "row": table.of(x)} for x in case.guards],
            "figures": {name: writer.row(formula) for name, formula in figures.items()},
            "steps": list(writer.steps(self._inputs)),
            "notes": list(map(printable, program.warnings)),
        }

    @cached_property
    def _flops(self) -> Flops:
        return count_flops(self.planner.graph)


class _Writer:
    """Of one case."""

    def __init__(self, follower: Follower, case: Covered) -> None:
        self.symbols = input_dims(follower.planner.graph)
        self._follower, self._shared = follower, follower.steps
        self._program, self._formulas = case.program, case.formulas.knowing({})
        for level, formula in case.program.arena.definitions.items():
            self._formulas.define(level, self._formulas(formula))
        self._choices = Choices(case, follower.planner.variants, follower.limits)
        self._trees: dict[tuple[int, tuple[Dim, ...]], int] = {}

    def add(self, number: Number) -> int:
        return self._shared.table.add(number, self.symbols)

    def row(self, formula: Dim) -> int:
        return self.add(self._formulas(formula))

    def nbytes(self, buffer: Buffer) -> Dim:
        return dims.mul(self._program.memory.sizes[buffer], buffer.dtype.itemsize)

    def steps(self, inputs: Dim) -> Iterator[dict[str, Any]]:
        for step, live in zip(self._program.steps, self._live_bytes(inputs), strict=True):
            assert isinstance(step, Run | Multiply)
            self._follower.work += 1
            tree = self._run(step) if isinstance(step, Run) else self._product(step)
            yield self._shared.step(step.origin, tree, self.add(live), step.origin.not_fused)

    def _live_bytes(self, inputs: Dim) -> Iterator[Number]:
        """At each step: the inputs, the outputs written so far, and the live tensors of the arena."""
        program = self._program
        outputs = {output.buffer for output in program.memory.outputs}
        changes: list[list[Dim]] = [[] for _ in range(len(program.steps) + 1)]
        for buffer, (first, last) in lifetimes(program.steps).items():
            if buffer in outputs or buffer in program.arena.offsets:
                changes[first].append(self.nbytes(buffer))
                changes[-1 if buffer in outputs else last + 1].append(dims.neg(self.nbytes(buffer)))
        live = self._formulas(inputs)
        for change in changes[:-1]:
            yield (live := apply("add", live, self._formulas(dims.add(*change))))

    def _run(self, run: Run) -> int:
        (tree,) = self._choices.trees(run, complete=False)
        counts = tuple(dims.ZERO if x.by_value else self._program.memory.sizes[x] for x in run.buffers)
        if (key := (id(tree), counts)) not in self._trees:
            self._follower.work += sum(1 for _ in leaves(tree))
            self._trees[key] = self._shared.tree(self._tree(tree, run, counts))
        return self._trees[key]

    def _tree(self, tree: Tree[Choice], run: Run, counts: tuple[Dim, ...]) -> Any:
        if tree is None:
            return None
        if isinstance(tree, Fork):
            return [self.add(tree.condition), *(self._tree(x, run, counts) for x in (tree.yes, tree.no))]
        (call,) = tree.calls
        workspace = round_up(traced(call.scratch_bytes, _NEVER_ASKED), GRANULE)
        launches = (self._launch(start, run, counts) for start in call.starts)
        widest = folded("max", (start.grid[0] for start in call.starts))
        is_refused = apply("less", self._follower.limits.grid[0], widest)
        return [self.add(is_refused), None, leaf(launches, self.add(number_of(workspace)))]

    def _launch(self, start: Start, run: Run, counts: tuple[Dim, ...]) -> dict[str, Any]:
        def values(formulas: tuple[Dim, ...]) -> list[int]:
            return [traced(self._formulas(formula), _NEVER_ASKED) for formula in formulas]

        sizes = self._follower.planner.variants(run.kernel).bind(values(run.sizes))
        moved = kernel_traffic(start.schedule, lambda x: int(x) if x.is_Integer else sizes[x], values(counts))
        total = self.add(apply("add", number_of(moved), start.scratch_bytes))
        times = self.add(1 if start.times is None else start.times)
        return self._shared.launch(start.source.name, start.source, self._schedule(start), total, times)

    def _schedule(self, start: Start) -> Wording:
        """In the words of `explain`."""
        blocks, width, height = map(self.add, (folded("mul", start.grid), *start.block[:2]))
        clusters: Wording = [" in clusters of ", self.add(start.cluster)]
        return [
            f"{start.schedule.describe()}; ",
            *(blocks, " blocks of ", width, " x ", height, " threads"),
            (self.add(apply("less", 1, start.cluster)), clusters),
            ", 64-bit indices" * start.wide,
        ]

    def _product(self, step: Multiply) -> int:
        x = step.product
        left, right = (dims.select(dims.eq(side.batch_stride, 0), 1, x.batch) for side in (x.left, x.right))
        results = dims.mul(x.batch, x.m, x.n, 1 if x.addend is None else 2)
        bias = 0 if x.bias is None else x.n
        elements = dims.add(dims.mul(left, x.m, x.k), dims.mul(right, x.k, x.n), results, bias)
        batch, m, n, k = map(self.row, (x.batch, x.m, x.n, x.k))
        extras = (
            " + bias" * (x.bias is not None) + " + addend" * (x.addend is not None) + ", then ReLU" * x.relu
        )
        words: Wording = [batch, " x [", m, ", ", k, "] @ [", k, ", ", n, f"]{extras}"]
        moved = self.row(dims.mul(elements, x.out.dtype.itemsize))
        launch = self._shared.launch("cuBLAS", None, words, moved, self.add(1))
        return self._shared.tree(leaf([launch], self.add(WORKSPACE_BYTES)))
