"""Says where the dims of a contradiction came from."""

from collections.abc import Mapping, Sequence

from . import dims
from .dims import Dim, Facts
from .frontend import Operation, Region
from .graph import Value


def origins(
    culprits: Sequence[Dim], step: Operation, block: Region, scope: Mapping[str, object], facts: Facts
) -> str:
    """A line for each of the dims that `step` could not reconcile, or else for each of its operands."""
    producers = {name: other for other in block.steps for name in other.outputs}

    def place(name: str, dim: Dim) -> str | None:
        x = scope.get(name)
        if isinstance(x, Value):
            if x.type.contents is not None and dim in list(x.type.contents.flat):
                return f"an element of {name!r}"
            if dim in (shape := list(map(facts.simplify, x.shape))):
                return f"axis {shape.index(dim)} of {name!r}"
        return None

    def maker(name: str) -> str:
        if name in producers:
            return f"from {producers[name].source()}"
        return (
            "an input"
            if name in block.inputs
            else "an outer value"
            if name in block.captured
            else "a constant"
        )

    lines, unused = [], list(step.inputs)
    for dim in map(facts.simplify, culprits):
        if (name := next((name for name in unused if place(name, dim)), None)) is None:
            continue
        unused.remove(name)
        first = name
        while first in producers and (earlier := [x for x in producers[first].inputs if place(x, dim)]):
            first = earlier[0]
        trail = "" if first == name else f", and before that {place(first, dim)}"
        lines.append(f"{dims.to_text(dim)} is {place(name, dim)}{trail}, {maker(first)}")
    if not culprits or len(lines) < len(culprits):
        lines += [
            f"{name!r} is {x.type}, {maker(name)}"
            for name in unused
            if isinstance(x := scope.get(name), Value)
        ]
    return "".join(f"\n  {line}" for line in lines[:8])
