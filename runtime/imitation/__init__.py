"""A CPU imitation of a GPU, which runs the generated CUDA text itself under AddressSanitizer.

It reports accesses that are out of bounds or misaligned, writes to inputs, illegal launches, deadlocks,
barriers and shuffles that some thread skips, and results that depend on the order of threads or on memory
that was never written. With DIMFUSE_TEST_NVRTC=1, NVRTC must accept each kernel too.
"""

from .build import missing_tools
from .device import ImitationDevice
from .errors import KernelError

__all__ = ["ImitationDevice", "KernelError", "missing_tools"]
