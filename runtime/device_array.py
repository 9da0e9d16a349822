"""An array that stays on a device between calls, for callers who have no library of their own for it."""

import math
from typing import TYPE_CHECKING, Any

from ..shapes.dtypes import Array, DType

if TYPE_CHECKING:
    from .pool import Block

_LEGACY_STREAM = 1  # How the CUDA array interface spells the default stream.


class DeviceArray:
    """A dense array on a device. Pass it to any compiled function, or copy it to the host with `numpy`."""

    __slots__ = ("address", "dtype", "memory", "shape", "strides")

    def __init__(
        self, memory: "Block", dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.memory = memory
        self.address = memory.address
        self.dtype = dtype
        self.shape = shape
        self.strides = strides  # In bytes, as NumPy's are.

    @property
    def device(self) -> str:
        """As `device=` names it."""
        return self.memory.pool.label

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def numpy(self) -> Array:
        """A copy on the host. Raises `InputError` if a kernel of this thread met an index out of range."""
        return self.memory.pool.read(self)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray cannot be read from the host without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.memory.pool.gpu is None:
            raise AttributeError(f"an array on {self.device} is not in CUDA's memory")
        return {
            "version": 3,
            "data": (self.address, False),
            "typestr": self.dtype.str,
            "shape": self.shape,
            "strides": self.strides,
            "stream": _LEGACY_STREAM,
        }

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray cannot be pickled or copied; call its numpy() first")

    def __repr__(self) -> str:
        return f"<dimfuse.DeviceArray {self.dtype.name}{list(self.shape)} on {self.device}>"
