"""How the arrays of a device reach the collectives of a group: in place where possible, else by the host."""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from ...codegen.plan import OutputSlot
from ...shapes.dtypes import DType
from ...shapes.signature import Argument
from ..arrays import TORCH, Home, describe, home_of, to_host
from ..collectives import Collectives
from ..device import Executor
from .world import Ranks, World


class Link:
    """For arrays on the host. A *buffer* is an array as `collectives` take it; those here can be sliced."""

    def __init__(self, collectives: Collectives[Any]) -> None:
        self.collectives = collectives

    def active(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def adopt(self, array: Any) -> Any:
        """An array of this link's kind. One on a device is dense already."""
        return np.require(to_host(array), requirements=["C", "W"])

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return np.empty(shape, dtype)

    def buffer(self, array: Any) -> Any:
        return array


class _DeviceLink(Link):
    def __init__(self, collectives: Collectives[Any], home: Home) -> None:
        super().__init__(collectives)
        self._home = home

    def adopt(self, array: Any) -> Any:
        return array if home_of(array) == self._home else self._home.receive(super().adopt(array))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        assert self._home.pool is not None
        return self._home.pool.empty(shape, dtype)


class _GpuLink(_DeviceLink):
    """torch sees the memory of any library's array, and queues its work on that library's stream."""

    def __init__(self, collectives: Collectives[Any], home: Home, gpu: Any) -> None:
        from ..cuda.libraries import library_for

        super().__init__(collectives, home)
        self._context, self._library = gpu.context, library_for(home, gpu.pool)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        import torch

        with self._context, torch.cuda.device(self._home.gpu):
            handle = self._library.stream()
            is_other = handle and self._home.kind is not TORCH
            own = torch.cuda.current_stream() if handle else torch.cuda.default_stream()
            with torch.cuda.stream(cast(Any, torch.cuda.ExternalStream)(handle) if is_other else own):
                yield

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return self._library.maker(OutputSlot(dtype, shape, Argument.contiguous(dtype, shape).strides))()

    def buffer(self, array: Any) -> Any:
        import torch

        if self._home.kind is TORCH:
            return array.detach()
        layout = describe(array)
        dtype, device = getattr(torch, layout.dtype.name), torch.device("cuda", self._home.gpu)
        if 0 in layout.shape:
            return torch.empty(layout.shape, dtype=dtype, device=device)
        memory = _Bytes(
            array, self._library.address(array), int(np.prod(layout.shape)) * layout.dtype.itemsize
        )
        return torch.as_tensor(memory, device=device).view(dtype).view(layout.shape)


class _Bytes:
    def __init__(self, owner: object, address: int, count: int) -> None:
        self._owner = owner
        self.__cuda_array_interface__ = {
            "version": 2,
            "data": (address, False),
            "typestr": "|u1",
            "shape": (count,),
        }


def link_for(world: World, ranks: Ranks, device: Executor, home: Home, *, slices: bool) -> Link:
    """`home` is where `device` keeps arrays. With `slices`, the buffers must be such as can be sliced."""
    gpu, connect = home.gpu, None if slices else getattr(device, "collectives", None)
    if gpu is not None:
        found = world.group(("gpu", ranks, gpu), lambda: world.connect_gpus(ranks, gpu))
        return _GpuLink(found, home, device) if found else Link(world.on_host(ranks))
    found = connect and world.group((home, ranks), lambda: connect(world.as_group(ranks)))
    return _DeviceLink(found, home) if found else Link(world.on_host(ranks))
