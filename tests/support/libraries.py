"""The array libraries that a GPU takes arguments from. Each is a context manager, and skips if missing."""

from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

from dimfuse.runtime.cuda import open_gpu


class Library(NamedTuple):
    put: Callable  # From NumPy, to an address that is aligned to 16 bytes.
    get: Callable
    on_gpu: bool = True


@contextmanager
def _numpy():
    yield Library(np.array, np.asarray, on_gpu=False)


@contextmanager
def _torch_on_cpu():
    torch = pytest.importorskip("torch")
    yield Library(torch.tensor, torch.Tensor.numpy, on_gpu=False)


@contextmanager
def _torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")
    yield Library(lambda x: torch.tensor(x, device="cuda"), lambda x: x.cpu().numpy())


@contextmanager
def _cupy():
    cupy = pytest.importorskip("cupy")
    yield Library(cupy.asarray, cupy.asnumpy)


@contextmanager
def _pycuda():
    from pycuda import gpuarray

    with open_gpu().context.for_pycuda():
        yield Library(gpuarray.to_gpu, gpuarray.GPUArray.get)


LIBRARIES = {"numpy": _numpy, "torch-cpu": _torch_on_cpu, "torch": _torch, "cupy": _cupy, "pycuda": _pycuda}
