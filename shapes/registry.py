"""The core ops by name. Each has a shape rule and a NumPy evaluation, side by side in `ops/`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from sympy import Expr

from .context import ShapeContext
from .dims import Dim
from .dtypes import Array
from .errors import UnsupportedError
from .tensor import TensorType

_Rule = TypeVar("_Rule", bound=Callable[..., TensorType])
_Evaluation = TypeVar("_Evaluation", bound=Callable[..., Any])

_RULES: dict[str, Callable[..., TensorType]] = {}
_EVALUATIONS: dict[str, Callable[..., Any]] = {}
_ELEMENTWISE: set[str] = set()
_ON_HOST: set[str] = set()


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    elementwise: bool  # Each element of the result depends on the operands' elements at the same index.
    defaults: Mapping[str, Any]  # The attributes that may be left out.
    evaluates: bool  # NumPy can run it.
    on_host: bool  # The host runs it, whatever the device. Its result may have sizes that only running tells.

    def infer(self, ctx: ShapeContext, *operands: TensorType, **attributes: Any) -> TensorType:
        return _RULES[self.name](ctx, *operands, **attributes)

    def evaluate(self, *operands: Array, **attributes: Any) -> Array:
        """Run the op in NumPy, with integers for the dims in `attributes`. The result may be a view."""
        (result,) = self.results(*operands, **attributes)
        return result

    def results(self, *operands: Array, **attributes: Any) -> list[Array]:
        """As `evaluate`, for an op of the host, which may give a tuple of results."""
        with np.errstate(all="ignore"):
            found = _EVALUATIONS[self.name](*operands, **{**self.defaults, **attributes})
        return list(found) if isinstance(found, tuple) else [np.asarray(found)]


def infer_symbolic_shape(
    *names: str, elementwise: bool = False, on_host: bool = False
) -> Callable[[_Rule], _Rule]:
    """Register ``rule(ctx, *operand_types, **attributes) -> TensorType`` for the ops `names`."""

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names, rule))
        if elementwise:
            _ELEMENTWISE.update(names)
        if on_host:
            _ON_HOST.update(names)
        return rule

    return register


def evaluation(*names: str) -> Callable[[_Evaluation], _Evaluation]:
    """Register ``function(*arrays, **attributes) -> array`` as the meaning of the ops `names`."""

    def register(function: _Evaluation) -> _Evaluation:
        _EVALUATIONS.update(dict.fromkeys(names, function))
        return function

    return register


@cache
def op_named(name: str) -> Op:
    if name not in op_names():
        raise UnsupportedError(f"there is no core op named {name!r}")
    defaults = getattr(_RULES[name], "__kwdefaults__", None) or {}
    return Op(name, name in _ELEMENTWISE, defaults, name in _EVALUATIONS, name in _ON_HOST)


def op_names() -> frozenset[str]:
    from . import ops  # noqa: F401  (It imports this module, to register in it.)

    return frozenset(_RULES)


def map_dims(attributes: Mapping[str, Any], function: Callable[[Dim], Any]) -> dict[str, Any]:
    """A node's attributes with `function` applied to every dim in them."""

    def mapped(attribute: Any) -> Any:
        if isinstance(attribute, tuple):
            return tuple(map(mapped, attribute))
        return function(attribute) if isinstance(attribute, Expr) else attribute

    return {name: mapped(attribute) for name, attribute in attributes.items()}
