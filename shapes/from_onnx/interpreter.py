"""Walks a graph and translates each node. One that cannot be translated costs only its dependants."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from math import prod
from typing import TypeAlias

from onnx import GraphProto, TensorProto

from ..bodies import Bodies
from ..builder import GraphBuilder
from ..dims import TooLargeError
from ..errors import ModelError, ShapeError, UnsupportedError
from ..frontend import VisitBudget
from ..graph import Source, Value
from ..origins import origins
from ..runnable import CUSTOM_OP_HINT
from . import flow, ops  # noqa: F401  (Importing them registers the translations.)
from .blocks import Block, Step
from .call import Call
from .flow.registry import Body, flow_rule_for
from .functions import Frame, Function, Functions
from .loading import ModelFile
from .registry import NEWEST_OPSET, OLDEST_OPSET, rule_for
from .repeats import Repeats
from .schemas import attributes_of, schema_for
from .tensors import dtype_of, stored_value
from .values import Item, Unknown

Scope: TypeAlias = dict[str, Item | None]
"""None is an optional input that is left out."""

_MAX_SCALES = 16
"""No shape depends on a larger constant of floats: Resize has a scale, or two limits, for each axis."""
_FLOAT_TYPES = frozenset({TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE})


class Interpreter:
    """With `shapes_only`, the builder gets only as many nodes as it takes to know every type."""

    def __init__(self, model: ModelFile, main: Block, *, shapes_only: bool) -> None:
        self.builder = GraphBuilder()
        self.missing_ops: set[str] = set()
        self.bodies = Bodies()
        self._path = model.path
        self._functions = Functions(model.proto.functions)
        self._repeats = Repeats() if shapes_only else None
        self._weights: dict[tuple[int, ...], Value] = {}
        self._budget = VisitBudget(self._functions.expanded_size(main))

    def run(self, block: Block, scope: Scope, frame: Frame) -> None:
        """Add the block's results to `scope`, which holds its inputs and what it captures."""
        if block.graph is not None:
            scope.update(self._initializers(block.graph))
        repeats, read = self._repeats, scope.get
        for written in block.steps:
            step = frame.resolved(written) if frame.location else written
            operands = list(map(read, step.inputs))
            if repeats is None or step.bodies:
                results = self._attempt(step, operands, block, scope, frame)
            elif (key := repeats.key(step, frame.opsets.get(step.domain), operands)) in repeats.results:
                results = repeats.results[key]
            else:
                symbols = self.builder.context.symbols_made
                results = self._attempt(step, operands, block, scope, frame)
                if self.builder.context.symbols_made == symbols and not self._functions.called_by(step):
                    repeats.remember(key, results)
            for name, result in zip(step.outputs, results, strict=False):
                if name:
                    scope[name] = result

    def _initializers(self, graph: GraphProto) -> Iterator[tuple[str, Item]]:
        for tensor in graph.initializer:
            kind = tensor.data_type, *tensor.dims[:]
            if (value := self._weights.get(kind)) is None:
                with self.builder.at(Source("initializer", tensor.name)):
                    value = self._stored(tensor, kind)
            yield tensor.name, value
        for sparse in graph.sparse_initializer:
            name = sparse.values.name
            with self.builder.at(Source("initializer", name)):
                dtype = dtype_of(sparse.values.data_type, f"tensor {name!r}")
                value = self.builder.add("opaque", dtype=dtype, shape=sparse.dims[:])
            yield name, value

    def _stored(self, tensor: TensorProto, kind: tuple[int, ...]) -> Value:
        element_type, *shape = kind
        if (
            self._repeats is None
            or element_type not in _FLOAT_TYPES
            or prod(shape) <= _MAX_SCALES
            or min(shape) < 0
        ):
            return stored_value(self.builder, tensor, self._path)
        self._weights[kind] = self.builder.add("opaque", dtype=dtype_of(element_type, ""), shape=shape)
        return self._weights[kind]

    def _attempt(
        self, step: Step, operands: list[Item | None], block: Block, scope: Scope, frame: Frame
    ) -> Sequence[Item]:
        try:
            return self._translated(step, operands, scope, frame)
        except TooLargeError as error:
            return [Unknown(f"{step.source(frame.location)}: {error}")] * len(step.outputs)
        except UnsupportedError as error:
            return [Unknown(str(error))] * len(step.outputs)
        except ShapeError as error:
            if error.is_traced:
                raise
            trace = origins(error.culprits, step, block, scope, self.builder.context.facts)
            raise error._with_trace(trace) from None

    def _translated(
        self, step: Step, operands: list[Item | None], scope: Scope, frame: Frame
    ) -> Sequence[Item]:
        source, domain = step.source(frame.location), step.domain
        opset = frame.opsets.get(domain)
        rule = None if opset is None else rule_for(domain, step.op, opset)
        if rule is None and (function := self._functions.called_by(step)):
            return self._called(function, step, operands, frame)
        if opset is None:
            raise ModelError(f"{source} is in the domain {domain!r}, which the model does not import")
        flow_rule = flow_rule_for(domain, step.op)
        if rule is None and flow_rule is None:
            self.missing_ops.add(f"{domain}.{step.op}" if domain else step.op)
        others = [x for x in operands if x is not None and not isinstance(x, Value)]
        if not (flow_rule and flow_rule.takes_unknowns):
            for other in others:
                if isinstance(other, Unknown):
                    return [other] * len(step.outputs)
        if rule is None and flow_rule is None:
            too_old = not domain and opset < OLDEST_OPSET
            what = f"opset {opset}" if too_old else f"this op of {domain}" if domain else "this op"
            hint = f"; {CUSTOM_OP_HINT}" * (not too_old)
            raise UnsupportedError(f"{source}: {what} is not supported{hint}")
        is_standard = not domain or (rule is not None and domain.startswith("ai.onnx."))
        if is_standard and not (rule and rule.defined_at):
            _check_standard(step, operands, opset, source)
        attributes = attributes_of(step.proto, source)
        tensors = tuple(x for x in operands if isinstance(x, Value))
        with self.builder.at(source):
            call = Call(
                self.builder,
                step.op,
                opset,
                len(step.outputs),
                self._path,
                tensors,
                self._repeats is not None,
            )
            if rule is not None and not others:
                results: Sequence[Item] = rule.apply(call, operands, attributes)  # type: ignore[arg-type]
            elif flow_rule is not None:
                for name, body in step.bodies.items():
                    attributes[name] = Body(body, partial(self._entered, body, scope, frame))
                results = flow_rule.apply(call, operands, attributes)
            else:
                raise UnsupportedError(f"{source}: only tensors are supported as its inputs")
        if any(step.outputs[len(results) :]):
            reason = f"{source}: only the first {len(results)} of its outputs are supported"
            # Asking for more outputs can change what a standard op computes.
            kept = results if domain else ()
            return [*kept, *[Unknown(reason)] * (len(step.outputs) - len(kept))]
        return results

    def _entered(self, body: Block, outer: Scope, frame: Frame, arguments: Sequence[Item]) -> list[Item]:
        scope: Scope = {name: outer[name] for name in body.captured}
        scope.update(zip(body.inputs, arguments, strict=True))
        with (
            self._budget.visiting(self.builder.context, len(body.steps)),
            self._repeats.briefly() if self._repeats else nullcontext(),
            self.bodies.entering(id(body.steps), body, scope),
        ):
            self.run(body, scope, frame)
        return _outputs(body, scope)

    def _called(
        self, function: Function, step: Step, operands: list[Item | None], frame: Frame
    ) -> list[Item]:
        block = function.block
        if len(operands) > len(block.inputs) or len(step.outputs) > len(block.outputs):
            counts = f"{len(operands)} inputs and {len(step.outputs)} outputs"
            raise ModelError(f"{step.source(frame.location)} cannot have {counts}")
        scope: Scope = dict.fromkeys(block.inputs) | dict(zip(block.inputs, operands, strict=False))
        with self.bodies.entering(step.outputs, block, scope):
            self.run(block, scope, function.frame(step, frame))
        return _outputs(block, scope)


def _outputs(block: Block, scope: Scope) -> list[Item]:
    return [scope[name] or Unknown(f"{name!r} is an input that was left out") for name in block.outputs]


def _check_standard(step: Step, operands: Sequence[Item | None], opset: int, source: Source) -> None:
    schema = schema_for(step.op, opset, step.domain)
    if schema is None:  # Runtimes put ops of their own under standard names, with other meanings.
        raise UnsupportedError(f"{source}: this op is not part of opset {opset}")
    if schema.version > NEWEST_OPSET:
        raise UnsupportedError(f"{source}: this op is supported only up to opset {NEWEST_OPSET}")
    schema.check(step.proto, operands, source)
