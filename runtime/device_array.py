"""An array that stays on a GPU between calls, for callers who have no GPU library of their own."""

import math
from typing import Any, Protocol

from ..shapes.dtypes import Array, DType

_LEGACY_STREAM = 1  # How the CUDA array interface spells the default stream.


class Memory(Protocol):
    """Device memory that is freed with this object."""

    address: int

    @property
    def gpu(self) -> int: ...

    def read(self, array: "DeviceArray") -> Array:
        """A copy of an array that lies here, once all the work that was queued on it is done."""


class DeviceArray:
    """A dense result on a GPU. Pass it to any compiled function, or copy it to the host with `numpy`."""

    __slots__ = ("address", "dtype", "memory", "shape", "strides")

    def __init__(
        self, memory: Memory, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.memory = memory
        self.address = memory.address
        self.dtype = dtype
        self.shape = shape
        self.strides = strides  # In bytes, as NumPy's are.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def numpy(self) -> Array:
        """A copy on the host. Raises `InputError` if a kernel of this thread met an index out of range."""
        return self.memory.read(self)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray cannot be read from the host without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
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
        return f"<dimfuse.DeviceArray {self.dtype.name}{list(self.shape)} on cuda:{self.memory.gpu}>"
