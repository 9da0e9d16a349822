"""The translation of each ONNX op, by domain, name and opset."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ..graph import Value
from .call import Call
from .schemas import schema_for

Translate: TypeAlias = Callable[..., Value | Sequence[Value]]
_Function = TypeVar("_Function", bound=Translate)

OLDEST_OPSET = 7
"""Before it, the standard ops broadcast by other rules."""
NEWEST_OPSET = 29
"""The rules know the standard ops up to this one. A later version of an op may mean something else."""


class Rule(NamedTuple):
    since: int
    translate: Translate
    signature: inspect.Signature
    defined_at: str = ""  # The file and line, for a user's op.

    def apply(
        self, call: Call, inputs: Sequence[Value | None], attributes: Mapping[str, Any]
    ) -> Sequence[Value]:
        try:
            self.signature.bind(call, *inputs, **attributes)
        except TypeError as error:
            raise call.ctx.unsupported(f"this form of the op is not supported ({error})") from None
        call = replace(call, inputs=tuple(x for x in inputs if isinstance(x, Value)))
        results = self.translate(call, *inputs, **attributes)
        return [results] if isinstance(results, Value) else results


_RULES: defaultdict[tuple[str, str], list[Rule]] = defaultdict(list)


def translates(*ops: str, since: int = OLDEST_OPSET, domain: str = "") -> Callable[[_Function], _Function]:
    """Register ``function(node: Call, *inputs, **attributes)``, which returns the outputs.

    An omitted input is None, and attribute names are in snake case. So a parameter such as `axes` serves
    both the opsets in which it is an attribute and those in which it is an input. A node with an attribute
    that the function lacks is unsupported. The rule holds from opset `since` until the next one's.
    """

    def register(function: _Function) -> _Function:
        for op in ops:
            _RULES[domain, op].append(Rule(since, function, inspect.signature(function)))
        return function

    return register


def rules_of(domain: str, op: str) -> list[Rule]:
    """The registry's own list, to add to."""
    return _RULES[domain, op]


def rule_for(domain: str, op: str, opset: int) -> Rule | None:
    if (
        not domain
        and opset < OLDEST_OPSET
        and (schema := schema_for(op, OLDEST_OPSET))
        and schema.version <= opset
    ):
        opset = OLDEST_OPSET  # The op has not changed in between.
    in_force = (rule for rule in _RULES.get((domain, op), ()) if rule.since <= opset)
    return max(in_force, key=lambda rule: rule.since, default=None)


def translated_ops() -> list[tuple[str, str]]:
    """The domain and name of every op that has a rule of ours."""
    return sorted(key for key, rules in _RULES.items() if any(not rule.defined_at for rule in rules))
