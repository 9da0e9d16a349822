"""The host program as a Python function, so that a call at a new size evaluates no formula but plain code."""

from collections.abc import Callable, Iterable

from sympy import Symbol

from ..lowering.host import HostProgram, Multiply, Run, RunMixed
from ..lowering.ir import Buffer
from ..shapes import dims
from ..shapes.dims import Condition, Dim


class HostPrinter:
    """Prints ``host(sizes, arguments, plan) -> bool``, which tells a `Recorder` what the call does.

    It returns False, having told nothing, if a guard fails. No name from the model is in the text: symbols
    are numbered, and all else is reached through `objects`. Equal layers repeat their formulas, so each is
    kept in a variable.
    """

    def __init__(self, program: HostProgram) -> None:
        self.objects: list[object] = []
        self._program = program
        self._names: dict[Symbol, str] = {}
        self._values: dict[Dim, str] = {}
        self._lines: list[str] = []
        self._guards()
        self._slots()
        for step in program.steps:
            if isinstance(step, Run):
                self._lines.append(f"plan.run({self._call(step, step.buffers, self._value)})")
            elif isinstance(step, Multiply):
                self._multiply(step)
            else:
                self._mixed(step)
        self.text = "\n    ".join(["def host(sizes, arguments, plan):", *self._lines, "return True"]) + "\n"

    def _guards(self) -> None:
        program, line = self._program, self._lines.append
        for position, symbol in enumerate(program.sizes):
            line(f"{self._name(symbol)} = sizes[{position}]")
        for symbol, (argument, axis) in program.strides.items():
            line(f"{self._name(symbol)} = arguments[{argument}].strides[{axis}]")
        for symbol, formula in program.definitions.items():
            line(f"{self._name(symbol)} = {self._formula(formula)}")
        for guard in program.guards:
            line(f"if not ({self._formula(guard)}): return False")

    def _slots(self) -> None:
        memory, arena, line = self._program.memory, self._program.arena, self._lines.append
        for symbol, formula in arena.definitions.items():
            line(f"{self._name(symbol)} = {self._formula(formula)}")
        line(f"plan.arena{self._tuple((arena.nbytes, arena.workspace))}")
        for position, buffer in enumerate(memory.inputs):
            line(f"{_slot(buffer)} = plan.input({position})")
        for buffer, array in memory.constants.items():
            line(f"{_slot(buffer)} = plan.constant({self._object(array)})")
        for output in memory.outputs:
            layout = f"{self._tuple(output.shape)}, {self._tuple(output.strides)}"
            line(f"{_slot(output.buffer)} = plan.output({self._object(output.buffer.dtype)}, {layout})")
        for buffer, offset in arena.offsets.items():
            place = f"{self._value(memory.sizes[buffer])}, {buffer.dtype.itemsize}, {self._value(offset)}"
            line(f"{_slot(buffer)} = plan.scratch({place})")

    def _call(self, run: Run, buffers: Iterable[Buffer | None], spell: Callable[[Dim], str]) -> str:
        sizes, tensor_sizes = (_joined(map(spell, formulas)) for formulas in (run.sizes, run.tensor_sizes))
        return f"{self._object(run)}, [{', '.join(map(_slot, buffers))}], {sizes}, max({tensor_sizes})"

    def _multiply(self, step: Multiply) -> None:
        product = step.product
        parts = [self._object(step), self._tuple((product.batch, product.m, product.n, product.k))]
        for side in (product.left, product.right):
            layout = ", ".join(map(self._value, (side.offset, side.batch_stride, side.leading)))
            parts.append(f"({_slot(side.buffer)}, {layout}, {side.transposed})")
        parts += map(_slot, (product.out, product.bias, product.addend))
        self._lines.append(f"plan.multiply({', '.join(parts)})")

    def _mixed(self, step: RunMixed) -> None:
        """The schedule is asked with no teams, and with fresh memory for the buffers that depend on them."""
        line, sizes, teams = self._lines.append, self._program.memory.sizes, self._name(step.teams)
        sums = step.partial_sums(self._program.memory)
        known = [None if buffer in sums else buffer for buffer in step.together.buffers]
        line(f"{teams} = 0")
        line(f"{teams} = plan.count_teams({self._call(step.together, known, self._formula)})")
        line(f"if {teams}:")
        for buffer in sums:
            line(f"    {_slot(buffer)} = plan.stack({self._formula(sizes[buffer])}, {buffer.dtype.itemsize})")
        for run in (step.together, step.finish):
            line(f"    plan.run({self._call(run, run.buffers, self._formula)})")
        line("    plan.unstack()")
        line("else:")
        for run in step.apart:
            line(f"    plan.run({self._call(run, run.buffers, self._formula)})")

    def _object(self, value: object) -> str:
        self.objects.append(value)
        return f"objects[{len(self.objects) - 1}]"

    def _name(self, symbol: Symbol) -> str:
        return self._names.setdefault(symbol, f"s{len(self._names)}")

    def _formula(self, formula: Dim | Condition) -> str:
        return dims.to_python(formula, self._names.__getitem__)

    def _value(self, formula: Dim) -> str:
        """A literal, or a variable that holds `formula`."""
        if formula.is_Atom:
            return self._formula(formula)
        if formula not in self._values:
            name = self._values[formula] = f"v{len(self._values)}"
            self._lines.append(f"{name} = {self._formula(formula)}")
        return self._values[formula]

    def _tuple(self, formulas: Iterable[Dim]) -> str:
        return _joined(map(self._value, formulas))


def _slot(buffer: Buffer | None) -> str:
    return "None" if buffer is None else f"b{buffer.number}"


def _joined(texts: Iterable[str]) -> str:
    return f"({''.join(f'{text}, ' for text in texts).rstrip()})"
