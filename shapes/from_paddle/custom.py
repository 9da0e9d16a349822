"""A custom op as the translation of one that Paddle built from C++.

Paddle saves such an op in its dialect 3, as `3.name`, with a `_` after the name if it works in place. An
input that is a `Vec` is one operand, and an optional one that is left out is the value 0.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..custom import Definition
from ..errors import DimfuseError
from ..from_onnx.custom import translated
from ..from_onnx.schemas import snake_case
from ..graph import Value
from .call import Call
from .registry import CUSTOM_DIALECT, rule_for, set_rule
from .values import Pack


class _Rule(NamedTuple):
    definition: Definition

    def apply(self, call: Call, operands: Sequence[Any], attributes: Mapping[str, Any]) -> list[Any]:
        definition, inputs = self.definition, list[Any]()
        for operand in operands:
            if not isinstance(operand, Value | Pack | None):
                raise call.ctx.unsupported("only tensors and lists of them are supported as its inputs")
            if isinstance(operand, Pack):  # It is one input, unless it meets the rule's ``*rest``.
                inputs += [operand.members] if len(inputs) < len(definition.inputs) else operand.members
            else:
                inputs.append(operand)
        while inputs and inputs[-1] is None:
            inputs.pop()
        # Paddle adds attributes of its own, so those that the rule does not name are ignored.
        saved = {snake_case(name): x for name, x in attributes.items()}
        named = {name: saved[snake_case(name)] for name in definition.defaults if snake_case(name) in saved}
        results = translated(call, definition, inputs, named)
        if isinstance(results, Value):
            return [results]
        return [Pack(results)] if list(call.saved) == [None] else list(results)


def bind(definition: Definition, name: str, *, replace: bool = False) -> None:
    """Translate the op that ``PD_BUILD_OP(name)`` made."""
    op = CUSTOM_DIALECT + name.removeprefix(CUSTOM_DIALECT).removesuffix("_")
    if isinstance(rival := rule_for(op), _Rule) and not replace:
        raise DimfuseError(
            f"{definition.place}: the Paddle op {name!r} is defined already, at {rival.definition.place}; "
            "replace=True overrides it"
        )
    set_rule(op, _Rule(definition))
