"""The arguments of a function, as a user describes them: ``"float32[batch, 2*n]"``, or by an example."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dimfuse._jit.nesting import flatten
from dimfuse._report.conditions import parse_shape
from dimfuse.runtime.arrays import describe, is_array
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import COMPUTABLE
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Value
from dimfuse.shapes.tensor import TensorType

from ._requests import UNDESCRIBED, parameters_of

_TYPE = re.compile(r"\s*(\w*)\s*(\[.*)", re.DOTALL)
_DTYPES = {"": np.dtype(np.float32)} | {dtype.name: dtype for dtype in COMPUTABLE}
_FIRST_SIZE = 24  # It splits in many ways, should a function read it as a plain number.


class Signature:
    """`arguments` may be nested. What is neither a type nor an array is passed as it is."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        leaves: list[Any] = []
        self._skeleton = flatten(tuple(arguments), _is_described, leaves)
        if not leaves:
            raise InputError(UNDESCRIBED)
        parts = zip(_parameters(function, len(arguments)), self._skeleton.children or (), strict=True)
        names = [path for name, part in parts for path in part.paths(name)]
        self.inputs = [Value(_type_of(x, name), name) for x, name in zip(leaves, names, strict=True)]
        used = (dim for x in self.inputs for dim in x.shape)
        self.symbols = {x.name: x for dim in used for x in sorted(dims.symbols_of(dim), key=dims.to_text)}
        self.example = dict.fromkeys(self.symbols.values(), _FIRST_SIZE)
        """Sizes at which to trace first."""
        for x, value in zip(leaves, self.inputs, strict=True):
            self.example.update(
                () if isinstance(x, str) else zip(value.shape, describe(x).shape, strict=True)
            )

    def filled(self, inputs: Iterable[Any]) -> tuple[Any, ...]:
        """The arguments, with `inputs` in the places of the types and the examples."""
        return tuple(self._skeleton.fill(iter(inputs)))


def _is_described(x: object) -> bool:
    return bool(_TYPE.fullmatch(x)) if isinstance(x, str) else is_array(x) and not isinstance(x, np.generic)


def _type_of(x: Any, name: str) -> TensorType:
    if not isinstance(x, str):
        example = describe(x)
        axes = range(len(example.shape))
        return TensorType(example.dtype, tuple(dims.symbol(f"{name}.shape[{axis}]") for axis in axes))
    found = _TYPE.fullmatch(x)
    assert found
    if found[1] not in _DTYPES:
        raise InputError(f"{x!r} must start with one of the types {', '.join(sorted(filter(None, _DTYPES)))}")
    return TensorType(_DTYPES[found[1]], parse_shape(found[2]))


def _parameters(function: Callable[..., Any], count: int) -> list[str]:
    names = [x.name for x in parameters_of(function) if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return [names[k] if k < len(names) else f"args[{k - len(names)}]" for k in range(count)]
