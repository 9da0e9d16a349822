"""The rules of this package, which are written as those for tensors are, but may be given any item."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ...errors import ModelError
from ...frontend import Region
from ..call import Call
from ..values import Item

_Function = TypeVar("_Function", bound=Callable[..., Item | list[Item]])


class Body(NamedTuple):
    """A subgraph, as a rule receives it. Running it translates its nodes under the facts of the moment."""

    block: Region
    run: Callable[[Sequence[Item]], list[Item]]

    def require_counts(self, node: Call, inputs: int, outputs: int) -> None:
        have = len(self.block.inputs), len(self.block.outputs)
        if have != (inputs, outputs):
            wanted = f"{inputs} inputs and {outputs} outputs"
            raise ModelError(f"{node.ctx.source} needs a subgraph with {wanted}, got {have[0]} and {have[1]}")


class FlowRule(NamedTuple):
    translate: Callable[..., Item | list[Item]]
    takes_unknowns: bool

    def apply(self, call: Call, inputs: Sequence[Item | None], attributes: Mapping[str, Any]) -> list[Item]:
        try:
            inspect.signature(self.translate).bind(call, *inputs, **attributes)
        except TypeError as error:
            raise call.ctx.unsupported(f"this form of the op is not supported ({error})") from None
        for name, attribute in attributes.items():
            if name in ("body", "then_branch", "else_branch") and not isinstance(attribute, Body):
                raise call.ctx.unsupported("a subgraph that is passed to a function is not supported")
        results = self.translate(call, *inputs, **attributes)
        return results if isinstance(results, list) else [results]


_RULES: dict[tuple[str, str], FlowRule] = {}


def handles(op: str, *, domain: str = "", takes_unknowns: bool = False) -> Callable[[_Function], _Function]:
    """Register ``function(node: Call, *items, **attributes)``. A rule for tensors goes first."""

    def register(function: _Function) -> _Function:
        _RULES[domain, op] = FlowRule(function, takes_unknowns)
        return function

    return register


def flow_rule_for(domain: str, op: str) -> FlowRule | None:
    return _RULES.get((domain, op))


def handled_ops() -> list[tuple[str, str]]:
    """The domain and name of every op that has a rule here."""
    return sorted(_RULES)
