"""An ONNX model as core ops, with a type for each of its tensors."""

from collections.abc import Mapping

from onnx import GraphProto

from ..bodies import TypedRegion
from ..builder import GraphBuilder
from ..dims import Condition
from ..errors import UnsupportedError
from ..frontend import Translation, assume_given
from ..graph import Source, Value
from .blocks import Block, read_graph
from .flow.inputs import container_input
from .functions import Frame
from .inputs import InputTypes
from .interpreter import Interpreter, Scope
from .loading import ModelFile
from .values import Unknown


def translate(
    model: ModelFile, assumptions: Mapping[str, Condition] | None = None, *, shapes_only: bool = False
) -> Translation:
    """Types declared for other tensors than the inputs are ignored: they are often stale."""
    block = read_graph(model.proto.graph)
    block.require_closed()
    interpreter = Interpreter(model, block, shapes_only=shapes_only)
    builder = interpreter.builder
    scope = _inputs(builder, model.proto.graph, block)
    assume_given(builder, assumptions or {})
    interpreter.run(block, scope, Frame(model.opsets))
    tensors = {name: x for name, x in scope.items() if x is not None}
    return Translation(
        graph=builder.finish([x for name in block.outputs if isinstance(x := scope[name], Value)]),
        tensors=tensors,
        inputs=block.inputs,
        outputs=block.outputs,
        missing_ops=tuple(sorted(interpreter.missing_ops)),
        main=TypedRegion(block, tensors, interpreter.bodies.found),
    )


def _inputs(builder: GraphBuilder, graph: GraphProto, block: Block) -> Scope:
    scope: Scope = dict.fromkeys(block.inputs)
    infos = [info for info in graph.input if info.name in scope]
    types = InputTypes(infos)
    # Tensors go first, so that no symbol that is made for a container takes the name of one of their dims.
    for info in sorted(infos, key=lambda info: not info.type.HasField("tensor_type")):
        try:
            if info.type.HasField("tensor_type"):
                scope[info.name] = builder.input(info.name, types.of(info))
            else:
                with builder.at(Source("input", info.name)):
                    scope[info.name] = container_input(builder, info)
        except UnsupportedError as error:
            scope[info.name] = Unknown(str(error))
    # Of two dims that must be equal, formulas use the one that is declared first.
    builder.context.facts.declare(*(dim for x in scope.values() if isinstance(x, Value) for dim in x.shape))
    return scope
