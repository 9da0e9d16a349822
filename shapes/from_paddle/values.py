"""What a value of a Paddle program can stand for, beside those of the ONNX front end."""

from collections.abc import Callable
from dataclasses import dataclass

from ..dims import Dim
from ..graph import Value


@dataclass(frozen=True, slots=True, eq=False)
class Pack:
    """A `vec`: a fixed number of tensors, as one operand or result."""

    members: tuple[Value, ...]

    def text(self, simplify: Callable[[Dim], Dim]) -> str:
        types = (x.type.with_shape(tuple(map(simplify, x.shape))) for x in self.members)
        return f"vec({', '.join(map(str, types))})"
