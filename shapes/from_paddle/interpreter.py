"""Walks a program and translates each op. One that cannot be translated costs only its dependants."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from math import prod
from typing import Any, TypeAlias

from ..bodies import Bodies
from ..builder import GraphBuilder
from ..dims import TooLargeError
from ..discovery import import_all
from ..dtypes import BOOL, INTEGERS
from ..errors import DimfuseError, ModelError, ShapeError, UnsupportedError
from ..from_onnx.registry import NEWEST_OPSET
from ..from_onnx.tensors import MAX_INDEX_TABLE
from ..frontend import MissingDataError, Unknown, VisitBudget
from ..graph import Value
from ..origins import origins
from ..runnable import CUSTOM_OP_HINT
from . import flow, ops
from .blocks import PARAMETER, Block, Step
from .call import Call
from .liveness import live_values
from .placements import placed
from .registry import CUSTOM_DIALECT, rule_for
from .weights import Weights

Scope: TypeAlias = dict[str, Any]


class Interpreter:
    def __init__(self, builder: GraphBuilder, main: Block, weights: Weights, *, shapes_only: bool) -> None:
        import_all(ops)
        self.missing_ops: set[str] = set()
        self.bodies = Bodies()
        self._parameters: set[str] = set()
        self._is_on_mesh = any(x and x.sharding for step in main.steps for x in step.types)
        self._builder, self._weights, self._shapes_only = builder, weights, shapes_only
        self._budget, self._live = VisitBudget(_size(main)), live_values(main)

    def run(self, block: Block, scope: Scope) -> Scope:
        """Each result as its op made it. `scope` gets them too, and follows later changes in place."""
        made = {}
        for step in block.steps:
            results = self._attempt(step, block, scope)
            for position, name in enumerate(step.outputs):
                result = results[position] if position < len(results) else None
                if result is None and (name in self._live or name in block.outputs or step.overwrites):
                    result = Unknown(f"{step.source()}: its result {position} is not supported")
                if result is not None:
                    made[name] = scope[name] = result
            if step.bodies:
                scope.update(zip(step.overwrites, results[len(step.outputs) :], strict=True))
            elif step.overwrites:
                scope[step.overwrites[0]] = scope[step.outputs[0]]
        return made

    def _attempt(self, step: Step, block: Block, scope: Scope) -> Sequence[Any]:
        count = len(step.outputs) + len(step.overwrites) * bool(step.bodies)
        try:
            with self._builder.at(step.source()):
                return self._translated(step, scope, count)
        except TooLargeError as error:
            return [Unknown(f"{step.source()}: {error}")] * count
        except UnsupportedError as error:
            return [Unknown(str(error))] * count
        except ShapeError as error:
            if error.is_traced:
                raise
            trace = origins(error.culprits, step, block, scope, self._builder.context.facts)
            raise error._with_trace(trace) from None
        except DimfuseError:
            raise
        except (ValueError, IndexError, ArithmeticError, TypeError) as error:  # As NumPy refuses an argument.
            raise ModelError(f"{step.source()} cannot take its operands and attributes: {error}") from None

    def _translated(self, step: Step, scope: Scope, count: int) -> Sequence[Any]:
        operands = [scope[name] if name else None for name in step.inputs]
        if step.op in ("data", "fetch"):
            return [self._as_declared(step, next(filter(None, operands)))] * count
        if not self._shapes_only and not self._parameters.isdisjoint(step.overwrites):
            raise self._builder.context.unsupported("it changes a parameter, which later calls would not see")
        if step.op == PARAMETER:
            self._parameters.update(step.outputs)
            return [self._as_declared(step, self._parameter(step))]
        tensors = tuple(x for x in operands if isinstance(x, Value))
        op = step.op.removesuffix("_")
        call = Call(self._builder, op, NEWEST_OPSET, count, None, tensors, self._shapes_only, step.types)
        if step.op in flow.RULES:
            return flow.RULES[step.op](
                call, step, flow.Surroundings(scope, self._live, partial(self._entered, scope))
            )
        rule = None if step.bodies else rule_for(step.op)
        if rule is None:
            self.missing_ops.add(step.op)
        for operand in operands:
            if isinstance(operand, Unknown):
                return [operand] * count
        if rule is None:
            hint = f"; {CUSTOM_OP_HINT}" * step.op.startswith(CUSTOM_DIALECT)
            raise call.ctx.unsupported(f"this op is not supported{hint}")
        return rule.apply(call, operands, step.attributes)

    def _entered(self, outer: Scope, body: Block, arguments: Sequence[Any]) -> list[Any]:
        scope = {name: outer[name] for name in (*body.captured, *body.outputs) if name in outer}
        scope.update(zip(body.inputs, arguments, strict=True))
        made = dict(scope)
        with (
            self._budget.visiting(self._builder.context, len(body.steps)),
            self.bodies.entering(id(body.steps), body, made),
        ):
            made.update(self.run(body, scope))
        return [scope[name] for name in body.outputs]

    def _as_declared(self, step: Step, x: Any) -> Any:
        """In a program for a mesh, inputs and parameters lie as their types say, and outputs are whole."""
        saved = step.types[0] and step.types[0].sharding
        if not isinstance(x, Value):
            return x
        if step.op == "fetch":
            return self._builder.add("reshard", x, sharding=None) if self._is_on_mesh else x
        return placed(self._builder, x, saved) if saved else x

    def _parameter(self, step: Step) -> Value:
        """A constant if shapes may depend on its elements; otherwise a weight, which is read later."""
        (declared,), name = step.types, step.attributes["name"]
        if declared is None or declared.is_array or -1 in declared.shape:
            raise self._builder.context.unsupported(f"{name!r} must be a tensor of a fixed and known type")
        load = cache(partial(self._weights.read, name, declared))
        if declared.dtype in INTEGERS | {BOOL} and prod(declared.shape) <= MAX_INDEX_TABLE:
            with suppress(MissingDataError):
                return self._builder.constant(load())
        return self._builder.add("weight", dtype=declared.dtype, shape=declared.shape, load=load)


def _size(block: Block) -> int:
    return sum(1 + sum(map(_size, step.bodies)) for step in block.steps)
