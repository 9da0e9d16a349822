"""What `check` needs to know of a model, whichever library runs it."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Protocol

import numpy as np

from dimfuse.shapes.dtypes import FLOATS, Array, DType


class Oracle(NamedTuple):
    name: str
    module: str  # The worker goes by it too.
    requirement: str  # For pip.
    sound_since: tuple[int, ...] = ()  # Before this version, it mishandles some empty tensors.


class Subject(Protocol):
    """A model, made ready for the worker."""

    @property
    def oracle(self) -> Oracle: ...
    @property
    def random_weights(self) -> int: ...
    @property
    def results(self) -> Sequence[str]:
        """Those whose shapes a run gives, in order."""

    def load_arguments(self) -> tuple[object, ...]: ...
    def run_arguments(self, feeds: Mapping[str, Any]) -> tuple[object, ...]: ...


def random_weight(dtype: DType, shape: Sequence[int], random: np.random.Generator) -> Array:
    """Weights so small that sizes computed from results stay sane. Zeros are valid as indices too."""
    if dtype not in FLOATS:
        return np.zeros(shape, dtype)
    weights = random.random(prod(shape), np.float32)
    weights -= 0.5 if len(shape) > 1 else 0  # A vector may be a variance.
    return (weights * 0.05).astype(dtype).reshape(shape)
