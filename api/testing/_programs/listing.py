"""A program as data, and as text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.errors import InputError

from .._samples import Recipe, made
from .values import Line, Value, input_value, value_of

_ROUNDS = "  # rounds"
_SOURCE = re.compile(r"def program\(([v\d, ]*)\):\n((?:    v\d+ = .*\n)*)    return \[([v\d, ]+)\]")


@dataclass(frozen=True, slots=True, eq=False)
class Listing:
    inputs: tuple[str, ...]
    lines: tuple[Line, ...]
    outputs: tuple[str, ...]
    calls: tuple[tuple[Recipe, ...], ...]

    @staticmethod
    def parse(source: str, calls: Sequence[Sequence[Recipe]]) -> "Listing":
        if (found := _SOURCE.fullmatch(source.strip())) is None:
            raise InputError("the source must have the form that `Program.source` gives")
        inputs, outputs = (tuple(re.findall(r"v\d+", found[k])) for k in (1, 3))
        lines, known = [], set(inputs)
        for name, text in re.findall(r"    (v\d+) = (.*)\n", found[2]):
            lines.append(Line(name, text.removesuffix(_ROUNDS), text.endswith(_ROUNDS)))
            if not known.issuperset(lines[-1].operands):
                raise InputError(f"{name} = {text} reads a name that nothing before it defines")
            known.add(name)
        if not known.issuperset(outputs):
            raise InputError("the program returns a name that it does not define")
        if not inputs or not calls or any(len(call) != len(inputs) for call in calls):
            raise InputError(f"the program needs calls with an array for each of {list(inputs)}")
        return Listing(inputs, tuple(lines), outputs, tuple(map(tuple, calls)))

    @property
    def source(self) -> str:
        body = [f"{line.name} = {line.expression}{_ROUNDS * line.rounds}" for line in self.lines]
        head, tail = f"def program({', '.join(self.inputs)}):", f"return [{', '.join(self.outputs)}]"
        return "\n    ".join([head, *body, tail])

    def pruned(self) -> "Listing":
        """Without the lines and the inputs that no output needs."""
        needed = set(self.outputs)
        for line in reversed(self.lines):
            needed.update(line.operands if line.name in needed else ())
        kept = [k for k, name in enumerate(self.inputs) if name in needed] or [0]
        return Listing(
            tuple(self.inputs[k] for k in kept),
            tuple(line for line in self.lines if line.name in needed),
            self.outputs,
            tuple(tuple(call[k] for k in kept) for call in self.calls),
        )

    def values(self) -> dict[str, Value] | None:
        """Those of the inputs and the lines. None if some line has none."""
        arrays = zip(*(map(made, call) for call in self.calls), strict=True)
        values, is_whole = self.values_at(arrays)
        return values if is_whole else None

    def values_at(self, arrays: Iterable[Sequence[Array]]) -> tuple[dict[str, Value], bool]:
        """Given each input's arrays: the values up to a line that has none, and whether all have one."""
        values = {name: input_value(name, x) for name, x in zip(self.inputs, arrays, strict=True)}
        for line in self.lines:
            if (value := value_of(line, values)) is None:
                return values, False
            values[line.name] = value
        return values, True
