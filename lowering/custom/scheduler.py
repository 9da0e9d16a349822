"""Runs a user's launch function at the sizes of a call, as the scheduler of the user's kernel."""

from dataclasses import dataclass
from typing import NamedTuple

from ...shapes.blame import blaming
from ...shapes.custom import Use
from ...shapes.custom.definition import call
from ...shapes.dims import Dim
from ...shapes.dtypes import DType
from ...shapes.errors import InputError
from ..ir import Load, Store
from ..kernel import Kernel
from ..schedules.launch import Launch, Occasion
from ..schedules.symbolic import Symbolic
from .launcher import Launcher, Pointer
from .source import CudaKernel

_ON_RANGES = " (for a range of sizes, it may use only integer arithmetic and comparisons)"


class Layout(NamedTuple):
    dtype: DType
    shape: tuple[Dim, ...]
    """Each is a position in `Kernel.sizes`."""
    nest: int | None
    """The one that names its buffer. An empty tensor has none."""


@dataclass(frozen=True, slots=True)
class UsersKernel:
    source: CudaKernel
    use: Use
    """The dims in its attributes are positions in `Kernel.sizes` too."""
    operands: tuple[Layout, ...]
    results: tuple[Layout, ...]

    def scheduler(self, kernel: Kernel) -> "_Scheduler":
        return _Scheduler(self, kernel)


class _Scheduler(NamedTuple):
    method: UsersKernel
    kernel: Kernel

    def launches(self, occasion: Occasion) -> list[Launch]:
        source, use = self.method.source, self.method.use
        sizes = list(map(occasion.value, self.kernel.sizes))

        def pointer(layout: Layout) -> Pointer:
            shape = tuple(sizes[int(k)] for k in layout.shape)
            if layout.nest is None:
                return Pointer(layout.dtype, shape)
            (access,) = self.kernel.nests[layout.nest].terms
            assert isinstance(access, Load | Store)
            return Pointer(layout.dtype, shape, access, is_aligned=not occasion.phase(access.buffer))

        launcher = Launcher(source, use.definition.name, occasion.limits)
        results, operands = (list(map(pointer, x)) for x in (self.method.results, self.method.operands))
        remark = _ON_RANGES * any(isinstance(size, Symbolic) for size in sizes)
        what = f"the launch function of {use.definition.name!r}"
        with blaming(what, source.launch, lambda text: InputError(text + remark)):
            arguments = [launcher, use.packed(results), *use.inputs(operands)]
            call(source.launch, arguments, use.attributes(lambda k: sizes[int(k)]))
        return launcher.finish(results)
