"""Torch modules as references. It does not import torch."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from dimfuse.runtime.arrays import TORCH

from ._rounding import with_arrays


def is_module(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.nn.Module)


def on_arrays(reference: Any) -> Callable[..., Any]:
    """A module becomes a function of NumPy arrays, with the parameters of its `forward`."""
    if not is_module(reference):
        function: Callable[..., Any] = reference
        return function
    weight = next(reference.parameters(), None)
    place = None if weight is None else weight.device

    @wraps(reference.forward)
    def run(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = with_arrays(lambda x: TORCH.from_host(x, None).to(place), (args, kwargs))
        with sys.modules["torch"].no_grad():
            return reference(*args, **kwargs)

    return run
