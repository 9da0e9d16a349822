"""Which device runs a call."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..lowering.limits import H100, DeviceLimits
from ..shapes.errors import DeviceError
from .arrays import NUMPY, Home
from .cuda import open_gpu
from .device import DeviceLike, Executor
from .fallbacks import CpuFallbackWarning
from .registry import BUILT_IN, Family, UnavailableError, family, parse

if TYPE_CHECKING:
    from .plugins.executor import PluginExecutor


class DeviceChoice:
    """What the user asked for: "name", "name:N", an executor, or None for the best there is.

    Without an index, a call runs where its arguments are. A plug-in's device starts when it is first needed.
    """

    def __init__(self, request: DeviceLike) -> None:
        self._fixed: Executor | None = None
        self._family: Family | None = None
        self._index: int | None = None
        self._has_warned = False
        if request is None:
            return
        if hasattr(request, "prepare") and not isinstance(request, str):
            self._fixed = request
            return
        self._family, self._index = parse(request)
        if self._family.name == "cpu":
            self._fixed = self._family.started(self._index or 0).executor
        elif self._family.name == "cuda":
            gpu = open_gpu(self._index or 0)  # Fail now, even if each call's arrays will choose the GPU.
            self._fixed = None if self._index is None else gpu

    def device_for(self, home: Home, sources: Sequence[Home] = (), local_rank: int = 0) -> Executor:
        """Where nothing else says which, the processes of a mesh on one machine take its devices in turn."""
        if self._fixed is not None:
            return self._fixed
        chosen, index = self._place(home, sources)
        try:
            index = (local_rank and local_rank % max(chosen.loaded()[1], 1)) if index is None else index
            return open_gpu(index) if chosen.name == "cuda" else chosen.started(index).executor
        except DeviceError as error:
            if self._family is not None and not isinstance(error, UnavailableError):
                raise
            if not self._has_warned:
                # From this one line, so that Python's default filter shows it once for all functions.
                message = f"{error}. Running on the CPU; pass device='cpu' to silence this warning."
                warnings.warn(message, CpuFallbackWarning, stacklevel=1)
                self._has_warned = True  # Not if a filter has made it an error.
            return family("cpu").started(0).executor

    def plugin(self) -> "PluginExecutor | None":
        """The executor of calls on host arrays, if it is a plug-in's."""
        if self._fixed is None and not self._names_a_plugin():
            return None
        from .plugins.executor import PluginExecutor

        executor = self.device_for(Home(NUMPY, None))
        return executor if isinstance(executor, PluginExecutor) else None

    def needs_kernels(self) -> bool:
        """Whether calls will go to a GPU."""
        if self._fixed is not None:
            return self._fixed.limits is not None
        return not self._names_a_plugin() and _first_gpu() is not None

    def limits(self) -> DeviceLimits:
        """Those of the chosen GPU, or else of the first, or else of an H100."""
        if self._fixed is not None and self._fixed.limits is not None:
            return self._fixed.limits
        return _first_gpu() or H100

    def _names_a_plugin(self) -> bool:
        return self._family is not None and self._family.name not in BUILT_IN

    def _place(self, home: Home, sources: Sequence[Home]) -> tuple[Family, int | None]:
        if self._family is not None and self._index is not None:
            return self._family, self._index
        if home.gpu is not None and not self._names_a_plugin():
            return family("cuda"), home.gpu
        for pool in (source.pool for source in sources if source.pool):
            name, _, index = pool.label.partition(":")
            if self._family is None or self._family.name == name:
                return self._family or family(name), int(index)
        return self._family or family("cuda"), None


def _first_gpu() -> DeviceLimits | None:
    try:
        return open_gpu(0).limits
    except DeviceError:
        return None
