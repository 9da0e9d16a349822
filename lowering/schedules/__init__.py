"""Choosing how to run a kernel at the sizes of one call. All of it is arithmetic on integers."""

from ..kernel import Family, Kernel
from .columns import ColumnScheduler
from .launch import Scheduler
from .mixed import MixedScheduler
from .pointwise import PointwiseScheduler
from .rows import RowScheduler
from .tiles import TileScheduler


def scheduler_for(kernel: Kernel) -> Scheduler:
    """Analyses `kernel` once, for all its calls."""
    match kernel.family:
        case Family.POINTWISE:
            return PointwiseScheduler(kernel.nests, kernel.backwards)
        case Family.TRANSPOSE:
            return TileScheduler(*kernel.nests)
        case Family.ROWS:
            return RowScheduler(*kernel.nests)
        case Family.COLUMNS:
            return ColumnScheduler(*kernel.nests)
        case Family.MIXED:
            return MixedScheduler(*kernel.nests)
        case Family.ROUTINE:
            assert kernel.method
            return kernel.method.scheduler(kernel)
