"""A quick signature for calls that pass the same hundreds of torch parameters each time."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from itertools import compress
from operator import or_
from typing import Any, NamedTuple

import torch

from ..shapes.signature import ALIGNMENT
from .arrays import signature

_FEWEST = 4  # Tensors for which the guard is quicker.


def signer(steady: Sequence[bool]) -> Callable[[Sequence[Any]], Hashable]:
    """What does the job of `signature`. `steady` marks the tensors whose layouts should not change."""
    return _SteadySignature(steady) if sum(steady) >= _FEWEST else signature


class _Known(NamedTuple):
    matches: Callable[..., bool]
    key: Hashable


class _SteadySignature:
    """Compares the steady tensors with the last that were seen, in one call of torch's guard in C++."""

    def __init__(self, steady: Sequence[bool]) -> None:
        self._steady = steady
        self._others = [position for position, is_steady in enumerate(steady) if not is_steady]
        self._known = _Known(lambda *_: False, None)

    def __call__(self, arrays: Sequence[Any]) -> Hashable:
        tensors = tuple(compress(arrays, self._steady))
        known = self._known
        if not (known.matches(*tensors) and _aligned(tensors)):
            if not (all(isinstance(x, torch.Tensor) for x in tensors) and _aligned(tensors)):
                return signature(arrays)
            known = self._known = _learn(tensors)
        return known.key, signature([arrays[position] for position in self._others])


def _learn(tensors: Sequence[Any]) -> _Known:
    guards = torch._C._dynamo.guards.TensorGuards(
        *tensors,
        dynamic_dims_sizes=[list(x.shape) for x in tensors],
        dynamic_dims_strides=[list(x.stride()) for x in tensors],
    )
    return _Known(guards.check, frozenset([signature(tensors)]))  # A frozenset remembers its hash.


def _aligned(tensors: Sequence[Any]) -> bool:
    return not reduce(or_, map(torch.Tensor.data_ptr, tensors), 0) % ALIGNMENT
