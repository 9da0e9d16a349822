"""The variants of one kernel that calls have needed so far."""

from collections.abc import Sequence

from ..lowering.ir import Index, walk
from ..lowering.kernel import Kernel
from ..lowering.limits import DeviceLimits
from ..lowering.schedules import scheduler_for
from ..lowering.schedules.launch import Occasion, Schedule, division_constants
from ..lowering.schedules.symbolic import maximum
from ..shapes import dims
from ..shapes.dims import Dim
from .cuda.kernels import kernel_source
from .plan import KernelSource

_WIDE = 2**31 - 2**26
"""From here on indices have 64 bits. The margin is for the threads that run past the end of an axis."""


class Variants:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.scheduler = scheduler_for(kernel)
        indices = (term for term in walk(kernel.stores) if isinstance(term, Index))
        used = [dim for index in indices for dim in (index.constant, *(stride for _, stride in index.terms))]
        self.largest_literal = max((abs(int(dim)) for dim in used if dim.is_Integer), default=0)
        self._negatives = tuple(map(dims.neg, kernel.parameters))
        self._sources: dict[tuple[Schedule, bool], KernelSource] = {}

    def bind(self, sizes: Sequence[int]) -> dict[Dim, int]:
        values = dict(zip(self.kernel.parameters, sizes, strict=True))
        return values | {negative: -size for negative, size in zip(self._negatives, sizes, strict=True)}

    def occasion(
        self, sizes: Sequence[int], misalignments: Sequence[int], largest: int, limits: DeviceLimits
    ) -> Occasion:
        """`largest` is the furthest that an index must reach in any tensor of the kernel."""
        return Occasion(
            parameters=self.bind(sizes),
            misalignments=tuple(misalignments),
            wide=bool(maximum(largest, self.largest_literal, *map(abs, sizes)) >= _WIDE),
            limits=limits,
        )

    def scalars(self, occasion: Occasion) -> tuple[int, ...]:
        """The parameters that come before those of the schedule."""
        divisors = (division_constants(occasion.value(d), occasion.wide) for d in self.kernel.divisors)
        return *map(occasion.value, self.kernel.parameters), *(x for pair in divisors for x in pair)

    def source(self, schedule: Schedule, wide: bool) -> KernelSource:
        if (schedule, wide) not in self._sources:
            self._sources[schedule, wide] = kernel_source(self.kernel, schedule, wide)
        return self._sources[schedule, wide]
