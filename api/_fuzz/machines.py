"""The devices that cases run on."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from random import Random
from typing import Any
from unittest.mock import patch

from dimfuse.codegen import variants
from dimfuse.runtime.cuda import open_gpu
from dimfuse.runtime.imitation import ImitationDevice

IMITATION = "imitation"
_OTHER_LIMITS = {
    "multiprocessors": (1, 2, 3, 8, 132),
    "blocks_per_cluster": (1, 2, 8, 8),
    "shared_bytes_per_block": (64 * 1024, 99 * 1024, 227 * 1024),
    "cache_bytes": (4096, 50 * 2**20),
}


@dataclass(frozen=True, slots=True)
class Machine:
    """A device by its name, scheduled as if it had no more than these `limits`."""

    name: str
    limits: tuple[tuple[str, int], ...] = ()
    wide: bool = False  # Whether kernels have the 64-bit indices that only huge tensors would give them.

    @property
    def is_gpu(self) -> bool:
        return self.name.partition(":")[0] == "cuda"

    @property
    def runs_kernels(self) -> bool:
        return self.is_gpu or self.name == IMITATION

    def varied(self, chance: Random) -> "Machine":
        """A small GPU takes small tensors for large, so the imitation can afford every schedule."""
        limits = tuple((name, chance.choice(options)) for name, options in _OTHER_LIMITS.items())
        keeps_own = chance.random() < (0.6 if self.is_gpu else 0.25)
        other = Machine(self.name, () if keeps_own else limits, wide=chance.random() < 0.1)
        return other if self.runs_kernels else self

    def simpler(self) -> list["Machine"]:
        fewer = [replace(self, limits=tuple(x for x in self.limits if x != limit)) for limit in self.limits]
        return [replace(self, wide=False), *fewer]

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """What `jit` and `compile` take as their device."""
        if not self.runs_kernels:
            yield self.name
            return
        device = open_gpu(int(self.name.partition(":")[2] or 0)) if self.is_gpu else ImitationDevice()
        lower = {name: min(most, getattr(device.limits, name)) for name, most in self.limits}
        with patch.object(variants, "_WIDE", 0) if self.wide else nullcontext():
            yield limited(device, **lower) if lower else device


def limited(device: Any, **limits: Any) -> Any:
    """`device`, scheduled as if it had these limits."""
    smaller = copy.copy(open_gpu() if device == "cuda" else device)
    smaller.limits = replace(smaller.limits, **limits)
    return smaller
