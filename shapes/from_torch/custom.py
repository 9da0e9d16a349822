"""An op of `torch.library` that a custom op stands for."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..custom import TORCH_OPS, emit
from ..from_numpy import Tensor
from ..from_numpy.scalars import plain_dims
from ..graph import Value
from .call import Call


def translation_of(op: Any, device: torch.device) -> Callable[..., Any] | None:
    """None if torch must run it: ours would only be NumPy, or lacks a form for the device."""
    definition = TORCH_OPS.get(op.name())
    if not definition or not (definition.decomposition or (definition.kernel and device.type == "cuda")):
        return None

    def translate(call: Call, /, *args: Any, **kwargs: Any) -> Any:
        formal = op._schema.arguments
        given = {x.name: x.default_value for x in formal if x.has_default_value()}
        given |= dict(zip((x.name for x in formal), args, strict=False)) | kwargs
        inputs = [_values(given.pop(x.name)) for x in formal if "Tensor" in str(x.type)]
        try:
            bound = definition.bind(inputs, {name: plain_dims(x) for name, x in given.items()})
        except TypeError as error:
            raise call.builder.context.unsupported(
                f"it does not fit {definition.title('shape rule')}: {error}"
            ) from None
        results = emit(call.builder, definition, *bound)
        if isinstance(results, Value):
            return Tensor(call.builder, results)
        return [Tensor(call.builder, x) for x in results]

    return translate


def _values(given: Tensor | Sequence[Tensor] | None) -> Any:
    if given is None or isinstance(given, Tensor):
        return None if given is None else given.value
    return [x.value for x in given]
