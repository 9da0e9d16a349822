"""The translation of each Paddle op, by name."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from ..errors import ModelError
from ..from_numpy import Tensor
from .call import Call
from .parameters import converter
from .values import Pack

_Function = TypeVar("_Function", bound=Callable[..., Any])


CUSTOM_DIALECT = "custom_op."


class Rule(Protocol):
    def apply(self, call: Call, operands: Sequence[Any], attributes: Mapping[str, Any]) -> list[Any]: ...


class _ByAnnotations(NamedTuple):
    translate: Callable[..., Any]
    parameters: Sequence[inspect.Parameter]  # Without the call.

    def apply(self, call: Call, operands: Sequence[Any], attributes: Mapping[str, Any]) -> list[Any]:
        waiting, positional, named = list(operands), [], {}
        for parameter in self.parameters:
            name, convert = parameter.name, converter(parameter.annotation)
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += [convert(call, x, name) for x in waiting]
                waiting.clear()
                continue
            is_named = parameter.kind is parameter.KEYWORD_ONLY
            if waiting and not is_named:
                argument = convert(call, waiting.pop(0), name)
            elif name in attributes:
                argument = convert(call, attributes[name], name)
            elif (argument := parameter.default) is parameter.empty:
                raise ModelError(f"{call.ctx.source} lacks its {name}")
            if is_named:
                named[name] = argument
            else:
                positional.append(argument)
        if any(x is not None for x in waiting):
            raise call.ctx.unsupported(f"the form of this op with {len(operands)} operands is not supported")
        results = self.translate(call, *positional, **named)
        return list(map(_item, results if isinstance(results, tuple) else [results]))


def _item(result: Any) -> Any:
    if isinstance(result, list):
        return Pack(tuple(map(_item, result)))
    return result.value if isinstance(result, Tensor) else result


_RULES: dict[str, Rule] = {}


def translates(*ops: str) -> Callable[[_Function], _Function]:
    """Register ``function(node: Call, *operands, **attributes)`` for ops, named without a trailing `_`.

    Operands go by position, and attributes by name; those that the function does not name are ignored. Its
    annotations say what it takes: see `parameters`. It returns a result or a tuple of them, with a list for
    a `vec`. Results that it leaves out, or gives as None, are unknown if the program reads them.
    """

    def register(function: _Function) -> _Function:
        _, *parameters = inspect.signature(function).parameters.values()
        _RULES.update(dict.fromkeys(ops, _ByAnnotations(function, parameters)))
        return function

    return register


def set_rule(op: str, rule: Rule) -> None:
    _RULES[op] = rule


def rule_for(op: str) -> Rule | None:
    """An op that works in place has the rule of the plain one."""
    return _RULES.get(op.removesuffix("_"))


def translated_ops() -> list[str]:
    return sorted(op for op in _RULES if not op.startswith(CUSTOM_DIALECT))
