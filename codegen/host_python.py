"""The host program as a Python function, so that a call at a new size evaluates no formula but plain code."""

from collections.abc import Iterable

from sympy import Symbol

from ..lowering.host import HostProgram, Multiply, Run, RunMixed, Step
from ..lowering.ir import Buffer
from ..lowering.loops import Matrices
from ..shapes import dims
from ..shapes.dims import Condition, Dim


class HostPrinter:
    """Prints ``host(sizes, arguments, plan) -> bool``, which tells a `Recorder` what the call does.

    It returns False, having told nothing, if a guard fails. No name from the model is in the text: symbols
    are numbered, and all else is reached through `objects`.
    """

    def __init__(self, program: HostProgram) -> None:
        self.objects: list[object] = []
        self._program = program
        self._names: dict[Symbol, str] = {}
        self._lines: list[str] = []
        self._placed: set[Buffer] = set()
        self._print()
        self.text = "\n    ".join(["def host(sizes, arguments, plan):", *self._lines]) + "\n"

    def _print(self) -> None:
        program, line = self._program, self._lines.append
        for position, symbol in enumerate(program.sizes):
            line(f"{self._name(symbol)} = sizes[{position}]")
        for symbol, (argument, axis) in program.strides.items():
            line(f"{self._name(symbol)} = arguments[{argument}].strides[{axis}]")
        for symbol, formula in program.definitions.items():
            line(f"{self._name(symbol)} = {self._formula(formula)}")
        for guard in program.guards:
            line(f"if not ({self._formula(guard)}): return False")
        for position, buffer in enumerate(program.memory.inputs):
            self._place(buffer, f"plan.input({position})")
        for buffer, array in program.memory.constants.items():
            self._place(buffer, f"plan.constant({self._object(array)})")
        for output in program.memory.outputs:
            layout = f"{self._formulas(output.shape)}, {self._formulas(output.strides)}"
            self._place(output.buffer, f"plan.output({self._object(output.buffer.dtype)}, {layout})")
        for step in program.steps:
            self._step(step)
        line("return True")

    def _step(self, step: Step, indent: str = "") -> None:
        if isinstance(step, Run):
            self._lines.append(f"{indent}plan.run({self._call(step, self._buffers(step.buffers, indent))})")
        elif isinstance(step, Multiply):
            product = step.product
            operands = ", ".join(map(self._matrices, (product.left, product.right)))
            sizes = self._formulas((product.batch, product.m, product.n, product.k))
            (out,) = self._buffers([product.out], indent)
            added = ", ".join(f"b{x.number}" if x else "None" for x in (product.bias, product.addend))
            self._lines.append(f"plan.multiply({self._object(step)}, {sizes}, {operands}, {out}, {added})")
        else:
            self._mixed(step)

    def _mixed(self, step: RunMixed) -> None:
        """The schedule is asked with no teams, and with fresh memory for the buffers that depend on them."""
        self._buffers([buffer for run in step.apart for buffer in run.buffers], "")
        teams = self._name(step.teams)
        known = [
            f"b{buffer.number}" if buffer in self._placed else "None" for buffer in step.together.buffers
        ]
        self._lines += [f"{teams} = 0", f"{teams} = plan.count_teams({self._call(step.together, known)})"]
        for header, runs in ((f"if {teams}:", (step.together, step.finish)), ("else:", step.apart)):
            self._lines.append(header)
            for run in runs:
                self._step(run, "    ")

    def _call(self, run: Run, buffers: list[str]) -> str:
        sizes, largest = self._formulas(run.sizes), f"max({self._formulas(run.tensor_sizes)})"
        return f"{self._object(run)}, [{', '.join(buffers)}], {sizes}, {largest}"

    def _buffers(self, buffers: Iterable[Buffer], indent: str) -> list[str]:
        """Their names. One that has no place yet is scratch."""
        names = []
        for buffer in buffers:
            if buffer not in self._placed:
                size = self._formula(self._program.memory.sizes[buffer])
                self._place(buffer, f"plan.scratch({size}, {buffer.dtype.itemsize})", indent)
            names.append(f"b{buffer.number}")
        return names

    def _place(self, buffer: Buffer, text: str, indent: str = "") -> None:
        self._placed.add(buffer)
        self._lines.append(f"{indent}b{buffer.number} = {text}")

    def _matrices(self, matrices: Matrices) -> str:
        sizes = ", ".join(map(self._formula, (matrices.offset, matrices.batch_stride, matrices.leading)))
        return f"(b{matrices.buffer.number}, {sizes}, {matrices.transposed})"

    def _object(self, value: object) -> str:
        self.objects.append(value)
        return f"objects[{len(self.objects) - 1}]"

    def _name(self, symbol: Symbol) -> str:
        return self._names.setdefault(symbol, f"s{len(self._names)}")

    def _formula(self, formula: Dim | Condition) -> str:
        return dims.to_python(formula, self._names.__getitem__)

    def _formulas(self, formulas: Iterable[Dim]) -> str:
        return f"({''.join(f'{self._formula(formula)}, ' for formula in formulas).rstrip()})"
