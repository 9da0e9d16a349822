"""A custom op as the translation of an ONNX op."""

import inspect
from collections.abc import Callable
from typing import Any

from onnx import TensorProto

from ..custom import Definition, emit
from ..errors import DimfuseError, ModelError
from ..graph import Value
from .call import Call
from .flow.registry import flow_rule_for
from .loading import domain_of
from .registry import Rule, rules_of
from .schemas import snake_case
from .tensors import read

_KINDS = {"a number": (int, float), "text": (str,), "a list": (tuple, list)}


def bind(definition: Definition, name: str, *, since: int = 1, replace: bool = False) -> None:
    """Translate the op `name`, which is ``domain::Op``, from version `since` of its domain."""
    domain, _, op = name.rpartition("::")
    domain = domain_of(domain)
    rules = rules_of(domain, op)
    rivals = [rule for rule in rules if rule.since == since or not rule.defined_at]
    is_standard = not domain and (flow_rule_for(domain, op) or any(not rule.defined_at for rule in rules))
    if is_standard:
        raise DimfuseError(f"{definition.place}: {op} is a standard ONNX op; replace it with dimfuse.rewrite")
    if rivals and not replace:
        where = f"at {rivals[0].defined_at}" if rivals[0].defined_at else "by dimfuse"
        raise DimfuseError(
            f"{definition.place}: the ONNX op {name!r} is defined already, {where}; replace=True overrides it"
        )
    translate = translation(definition)
    rules[:] = [rule for rule in rules if rule not in rivals]
    rules.append(Rule(since, translate, inspect.signature(translate), definition.place))


def translation(definition: Definition) -> Callable[..., Any]:
    """What `translates` takes. The rule may spell an attribute as the model does, or in snake case."""
    spellings = {snake_case(name): name for name in definition.defaults}

    def translate(node: Call, /, *inputs: Value | None, **attributes: Any) -> Any:
        named = {spellings.get(name, name): _plain(node, name, x) for name, x in attributes.items()}
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        return translated(node, definition, inputs, named)

    return translate


def translated(node: Call, definition: Definition, inputs: Any, attributes: dict[str, Any]) -> Any:
    """The results of a model's node, whose inputs and attributes may not be what the op takes."""
    try:
        inputs, named = definition.bind(inputs, attributes)
    except TypeError as error:
        raise node.ctx.unsupported(f"it does not fit {definition.title('shape rule')}: {error}") from None
    for name, given in attributes.items():
        for kind, types in _KINDS.items():
            if isinstance(definition.defaults.get(name), types) and not isinstance(given, types):
                raise ModelError(f"{node.ctx.source} lacks a valid {name!r}: it must be {kind}")
    return emit(node.builder, definition, inputs, named, shapes_only=node.shapes_only)


def _plain(node: Call, name: str, attribute: Any) -> Any:
    if isinstance(attribute, list):
        return tuple(_plain(node, name, x) for x in attribute)
    if isinstance(attribute, TensorProto):
        return read(attribute, node.model)
    if isinstance(attribute, bytes):
        return attribute.decode(errors="replace")
    if not isinstance(attribute, int | float | str):
        raise node.ctx.unsupported(f"the attribute {name!r} is no number, text or tensor")
    return attribute
