"""Which device runs a call."""

import re
import warnings

from ..lowering.limits import H100, DeviceLimits
from ..shapes.errors import DeviceError
from .arrays import Home
from .cuda import open_gpu
from .device import Device
from .numpy_device import NumpyDevice


class CpuFallbackWarning(UserWarning):
    """No device was named and no GPU is usable, so the program runs on the CPU."""


class DeviceChoice:
    """What the user asked for: "cpu", "cuda", "cuda:N", a device, or None for the best there is."""

    def __init__(self, request: str | Device | None) -> None:
        self._fixed: Device | None = None
        self._may_fall_back = request is None
        self._fallback: Device | None = None
        if not isinstance(request, str):
            self._fixed = request
        elif request == "cpu":
            self._fixed = NumpyDevice()
        elif match := re.fullmatch(r"cuda:([0-9]{1,9})", request):
            self._fixed = open_gpu(int(match[1]))
        elif request == "cuda":
            open_gpu(0)  # Fail now, although each call's arrays will choose among the GPUs.
        else:
            raise DeviceError(f"unknown device {request!r}; use 'cpu', 'cuda' or 'cuda:N'")

    def device_for(self, home: Home) -> Device:
        if self._fixed is not None:
            return self._fixed
        try:
            return open_gpu(home.gpu or 0)
        except DeviceError as error:
            if not self._may_fall_back:
                raise
            if self._fallback is None:
                self._fallback = NumpyDevice()
                # From this one line, so that Python's default filter shows it once for all functions.
                message = f"{error}. Running on the CPU; pass device='cpu' to silence this warning."
                warnings.warn(message, CpuFallbackWarning, stacklevel=1)
            return self._fallback

    def needs_kernels(self) -> bool:
        """Whether calls will go to a GPU."""
        if self._fixed is not None:
            return self._fixed.limits is not None
        try:
            open_gpu(0)
        except DeviceError:
            return False
        return True

    def limits(self) -> DeviceLimits:
        """Those of the chosen GPU, or else of the first, or else of an H100."""
        if self._fixed is not None and self._fixed.limits is not None:
            return self._fixed.limits
        try:
            return open_gpu(0).limits
        except DeviceError:
            return H100
