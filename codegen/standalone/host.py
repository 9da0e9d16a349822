"""The host program of one case as C++. It tells a `Call` what the Python one tells a `Recorder`."""

from ...lowering.host import Multiply, Run, RunMixed
from ...lowering.ir import Buffer
from ...lowering.loops import Matmul
from ...shapes.dims import Dim
from ..ranges.cases import Covered
from ..ranges.choices import Choices
from ..ranges.exploration import leaves
from ..ranges.products import sizes_of
from .schedules import Kernels, schedule_function
from .spelling import Function
from .weights import Weights


class CasePrinter:
    def __init__(
        self, name: str, case: Covered, choices: Choices, kernels: Kernels, weights: Weights
    ) -> None:
        self._name = name
        program, self._choices, self._kernels = case.program, choices, kernels
        arena, self._formulas = program.arena, case.formulas
        for symbol, formula in arena.definitions.items():
            self._formulas.define(symbol, self._formulas(formula))
        self._schedules: dict[int, str] = {}
        self._functions: list[str] = []

        products = (step.product for step in program.steps if isinstance(step, Multiply))
        used = [*arena.definitions, *arena.offsets.values(), *(x for p in products for x in sizes_of(p))]
        self._out = out = Function(map(self._formulas, (*used, arena.workspace, arena.nbytes)))
        for symbol in arena.definitions:  # In order, so that no formula nests deeply.
            self._value(symbol)
        out.line(f"call.lay_out({self._value(arena.workspace)}, {self._value(arena.nbytes)});")
        self._places = {
            **{buffer: f"input({k})" for k, buffer in enumerate(program.memory.inputs)},
            **{buffer: f"weight({weights.offset(x)})" for buffer, x in program.memory.constants.items()},
            **{output.buffer: f"output({k})" for k, output in enumerate(program.memory.outputs)},
            **{buffer: f"arena({self._value(offset)})" for buffer, offset in arena.offsets.items()},
        }
        for step in program.steps:
            if isinstance(step, Multiply):
                out.line(self._multiply(step.product))
            else:
                self._run(step)

    def text(self) -> str:
        return "\n".join([*self._functions, self._out.text(f"void {self._name}(Call& call, const Sizes& s)")])

    def _run(self, step: Run | RunMixed) -> None:
        trees, buffers = self._choices.trees(step, complete=True), self._choices.buffers(step)
        if id(trees) not in self._schedules:
            name = self._schedules[id(trees)] = f"{self._name}_schedule_{len(self._schedules)}"
            self._functions.append(schedule_function(name, trees, len(buffers), self._kernels))
        attempt = f"{self._schedules[id(trees)]}(call, s, {{{', '.join(map(self._address, buffers))}}})"
        if None not in leaves(trees[-1]):
            self._out.line(f"{attempt};")
        elif isinstance(step, Run):
            self._out.line(f"if (!{attempt}) call.refuse();")
        else:
            with self._out.block(f"if (!{attempt})"):
                for run in step.apart:
                    self._run(run)

    def _multiply(self, product: Matmul) -> str:
        sizes, width = list(map(self._value, sizes_of(product))), product.out.dtype.itemsize
        parts = [f"Type::{product.out.dtype.name}", *sizes[:4]]
        for side, (offset, *strides) in ((product.left, sizes[4:7]), (product.right, sizes[7:])):
            address = self._address(side.buffer) + (
                "" if offset == "0" else f" + Int({offset}).bits() * {width}"
            )
            parts.append(f"{{{', '.join([address, *strides, str(side.transposed).lower()])}}}")
        parts += map(self._address, (product.out, product.bias, product.addend))
        return f"call.multiply({{{', '.join(parts)}, {str(product.relu).lower()}}});"

    def _address(self, buffer: Buffer | None) -> str:
        return "0" if buffer is None else f"call.{self._places[buffer]}"

    def _value(self, dim: Dim) -> str:
        return self._out.value(self._formulas(dim))
