"""An op of `torch.library` that a custom op stands for."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..custom import TORCH_OPS, Definition, emit
from ..errors import DimfuseError
from ..from_numpy import Tensor
from ..from_numpy.scalars import plain_dims
from ..graph import Value
from .call import Call
from .metadata import dtype_from_torch

_Arguments = tuple[list[Any], dict[str, Any]]
"""The inputs, and the attributes."""


def translation_of(op: Any, device: torch.device) -> Callable[..., Any] | None:
    """None if torch must run it: ours would only be NumPy, or lacks a form for the device."""
    definition = TORCH_OPS.get(op.name())
    if not definition or not (definition.decomposition or (definition.kernel and device.type == "cuda")):
        return None

    def translate(call: Call, /, *args: Any, **kwargs: Any) -> Any:
        try:
            results = _results(call, definition, _arguments(op, args, kwargs))
        except DimfuseError as error:  # The op is then left to torch, which would hide the fault.
            warnings.warn(f"torch runs {op.name()} itself: {error}", RuntimeWarning, stacklevel=1)
            raise
        returns = [str(x.type) for x in op._schema.returns]
        return results[0] if returns == ["Tensor"] else results

    return translate


def _arguments(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> _Arguments:
    formal = op._schema.arguments
    given = {x.name: _default(x) for x in formal if x.has_default_value()}
    given |= {**dict(zip((x.name for x in formal), args, strict=False)), **kwargs}
    inputs = [_values(given.pop(x.name)) for x in formal if "Tensor" in str(x.type)]
    return inputs, {
        name: dtype_from_torch(x) if isinstance(x, torch.dtype) else plain_dims(x)
        for name, x in given.items()
    }


def _default(argument: Any) -> Any:
    """A schema has a dtype as its number, which only torch's own ops can read."""
    if "ScalarType" in str(argument.real_type) and argument.default_value is not None:
        return torch.ops.aten.empty.memory_format([0], dtype=argument.default_value, device="meta").dtype
    return argument.default_value


def _results(call: Call, definition: Definition, arguments: _Arguments) -> list[Tensor]:
    ctx, rule = call.builder.context, definition.title("shape rule")
    try:
        bound = definition.bind(*arguments)
    except TypeError as error:
        raise ctx.unsupported(f"it does not fit {rule}: {error}") from None
    emitted = emit(call.builder, definition, *bound)
    results = [emitted] if isinstance(emitted, Value) else emitted
    if [(x.dtype, x.rank) for x in results] != [(x.dtype, x.rank) for x in call.results]:
        ours, theirs = (", ".join(map(str, x)) for x in ([x.type for x in results], call.results))
        raise ctx.error(f"{rule} gives {ours}, but torch gives {theirs}")
    return [Tensor(call.builder, x) for x in results]


def _values(given: Tensor | Sequence[Tensor] | None) -> Any:
    if given is None or isinstance(given, Tensor):
        return None if given is None else given.value
    return [x.value for x in given]
