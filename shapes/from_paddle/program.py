"""A Paddle program as the rest of dimfuse sees it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .. import dims
from ..bodies import TypedRegion
from ..builder import GraphBuilder
from ..dims import Condition, Dim, Symbol
from ..frontend import Equality, Translation, Unknown, assume_given
from ..graph import Value
from ..tensor import TensorType
from .blocks import PARAMETER, Block
from .decoding import Declared
from .interpreter import Interpreter, Scope
from .loading import read
from .naming import equal_dims, input_types
from .weights import Weights


@dataclass(frozen=True, slots=True)
class PaddleProgram:
    path: Path
    block: Block
    weights: Weights
    inputs: Mapping[str, TensorType | None]  # None for one that is no tensor of a known element type.
    equalities: tuple[Equality, ...] = ()

    @property
    def dims(self) -> dict[str, Symbol]:
        return {dim.name: dim for x in self.inputs.values() if x for dim in x.shape if dim.is_Symbol}

    def redeclared(self, changes: Mapping[str, int | str]) -> "PaddleProgram":
        return self._with_dims(
            {
                dims.symbol(name): dims.symbol(new) if isinstance(new, str) else dims.as_dim(new)
                for name, new in changes.items()
            }
        )

    def translate(
        self, assumptions: Mapping[str, Condition] | None = None, *, shapes_only: bool = False
    ) -> Translation:
        builder = GraphBuilder()
        scope: Scope = {
            name: builder.input(name, x) if x else Unknown(f"input {name!r} has a type that is not supported")
            for name, x in self.inputs.items()
        }
        builder.context.facts.declare(*self.dims.values())
        assume_given(builder, assumptions or {})
        interpreter = Interpreter(builder, self.block, self.weights, shapes_only=shapes_only)
        tensors = {**scope, **interpreter.run(self.block, scope)}
        return Translation(
            graph=builder.finish([x for name in self.block.outputs if isinstance(x := tensors[name], Value)]),
            tensors=tensors,
            inputs=self.block.inputs,
            outputs=self.block.outputs,
            missing_ops=tuple(sorted(interpreter.missing_ops)),
            main=TypedRegion(self.block, tensors, interpreter.bodies.found),
            equalities=self.equalities,
        )

    def with_equal_dims_joined(self) -> "PaddleProgram":
        """Dims of several inputs that the ops force to be equal get one name."""
        shapes = {
            name: x.shape for name, x in self.inputs.items() if x and any(dim.is_Symbol for dim in x.shape)
        }
        if len(shapes) < 2:
            return self
        found = tuple(equal_dims(self.inputs, self.translate(shapes_only=True).graph.constraints))
        joined = {shapes[x.input][x.axis]: shapes[x.other_input][x.other_axis] for x in found}
        return replace(self._with_dims(joined), equalities=found)

    def _with_dims(self, new: Mapping[Dim, Dim]) -> "PaddleProgram":
        inputs = {
            name: x and x.with_shape(tuple(new.get(dim, dim) for dim in x.shape))
            for name, x in self.inputs.items()
        }
        return replace(self, inputs=inputs)


def load(path: Path) -> PaddleProgram:
    """The weights are looked for beside the program, when they are first needed."""
    main = read(path)
    weights = Weights(path.absolute().with_suffix(".pdiparams"), dict(_stored(main)))
    return PaddleProgram(path.absolute(), main, weights, input_types(main)).with_equal_dims_joined()


def _stored(block: Block) -> Iterator[tuple[str, Declared | None]]:
    for step in block.steps:
        if step.op == PARAMETER and step.attributes["persistable"]:
            yield step.attributes["name"], step.types[0]
        for body in step.bodies:
            yield from _stored(body)
