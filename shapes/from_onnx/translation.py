"""Walks an ONNX graph and translates each node. One that cannot be translated costs only its dependants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from onnx import GraphProto, NodeProto

from ..builder import GraphBuilder
from ..errors import ModelError, UnsupportedError
from ..graph import Graph, Source, Value
from . import ops  # noqa: F401  (Importing it registers the translations.)
from .call import Call
from .inputs import InputTypes
from .loading import ModelFile, domain_of
from .ordering import execution_order, require_text, source_of
from .registry import NEWEST_OPSET, OLDEST_OPSET, rule_for
from .schemas import attributes_of, schema_for
from .tensors import stored_value


@dataclass(frozen=True, slots=True)
class Unknown:
    """Stands in for a tensor that has no translation, and for all that depend on it."""

    reason: str  # The first cause, with its node.


Scope: TypeAlias = dict[str, Value | Unknown]


@dataclass(frozen=True, slots=True, kw_only=True)
class Translation:
    graph: Graph
    """The nodes that could be translated. Its inputs and outputs are those that are not unknown."""
    tensors: Mapping[str, Value | Unknown]
    """Every tensor of the main graph: inputs, initializers, and then results in execution order."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    missing_ops: tuple[str, ...]


def translate(model: ModelFile) -> Translation:
    """Types declared for other tensors than the inputs are ignored: they are often stale."""
    graph, translator = model.proto.graph, _Translator(model)
    scope = translator.inputs(graph)
    inputs, outputs = tuple(scope), tuple(info.name for info in graph.output)
    translator.graph(graph, scope)
    for name in outputs:
        if name not in scope:
            raise ModelError(f"nothing defines the output {name!r}")
    return Translation(
        graph=translator.builder.finish([x for name in outputs if isinstance(x := scope[name], Value)]),
        tensors=scope,
        inputs=inputs,
        outputs=outputs,
        missing_ops=tuple(sorted(translator.missing_ops)),
    )


class _Translator:
    def __init__(self, model: ModelFile) -> None:
        self.builder = GraphBuilder()
        self.missing_ops: set[str] = set()
        self._path = model.path
        self._opsets = model.opsets

    def inputs(self, graph: GraphProto) -> Scope:
        """The inputs that a caller must give. One with an initializer counts as that constant."""
        stored = {tensor.name for tensor in graph.initializer}
        stored.update(tensor.values.name for tensor in graph.sparse_initializer)
        infos = [info for info in graph.input if info.name not in stored]
        require_text(*stored, *(info.name for info in infos))
        types, scope = InputTypes(infos), Scope()
        for info in infos:
            if info.name in scope:
                raise ModelError(f"there are two inputs named {info.name!r}")
            try:
                value = scope[info.name] = self.builder.input(info.name, types.of(info))
            except UnsupportedError as error:
                scope[info.name] = Unknown(str(error))
            else:  # Of two dims that must be equal, formulas use the one that is declared first.
                self.builder.context.facts.declare(*value.shape)
        return scope

    def graph(self, graph: GraphProto, scope: Scope) -> None:
        """Add the graph's tensors to `scope`, which holds its inputs and all that is visible around it."""
        for tensor in graph.initializer:
            with self.builder.at(Source("initializer", tensor.name)):
                scope[tensor.name] = stored_value(self.builder, tensor, self._path)
        for name in (tensor.values.name for tensor in graph.sparse_initializer):
            scope[name] = Unknown(f"initializer {name!r}: sparse tensors are not supported")
        for node in execution_order(graph.node, scope):
            results: Sequence[Value | Unknown]
            try:
                results = self._node(node, [scope[name] if name else None for name in node.input])
            except UnsupportedError as error:
                results = [Unknown(str(error))] * len(node.output)
            scope.update((name, x) for name, x in zip(node.output, results, strict=False) if name)

    def _node(self, node: NodeProto, operands: Sequence[Value | Unknown | None]) -> Sequence[Value | Unknown]:
        source, domain = source_of(node), domain_of(node.domain)
        if domain not in self._opsets:
            raise ModelError(f"{source} is in the domain {domain!r}, which the model does not import")
        opset = self._opsets[domain]
        rule = rule_for(domain, node.op_type, opset)
        if rule is None:
            self.missing_ops.add(f"{domain}.{node.op_type}" if domain else node.op_type)
        for operand in operands:
            if isinstance(operand, Unknown):
                return [operand] * len(node.output)
        if rule is None:
            too_old = not domain and opset < OLDEST_OPSET
            what = f"opset {opset}" if too_old else f"this op of {domain}" if domain else "this op"
            raise UnsupportedError(f"{source}: {what} is not supported")
        inputs = [operand if isinstance(operand, Value) else None for operand in operands]
        if not domain:
            _check_standard(node, inputs, opset, source)
        with self.builder.at(source):
            call = Call(self.builder, node.op_type, opset, len(node.output), self._path)
            results = rule.apply(call, inputs, attributes_of(node, source))
        if any(node.output[len(results) :]):
            raise UnsupportedError(f"{source}: only the first {len(results)} of its outputs are supported")
        return results


def _check_standard(node: NodeProto, inputs: Sequence[Value | None], opset: int, source: Source) -> None:
    schema = schema_for(node.op_type, opset)
    if schema is None:  # Runtimes put ops of their own under standard names, with other meanings.
        raise UnsupportedError(f"{source}: this op is not part of opset {opset}")
    if schema.version > NEWEST_OPSET:
        raise UnsupportedError(f"{source}: this op is supported only up to opset {NEWEST_OPSET}")
    schema.check(node, inputs, source)
