"""Running generated kernels against NumPy in float64, and finding the sizes that reach a schedule."""

import copy
import itertools
from dataclasses import replace

import ml_dtypes
import numpy as np

from dimfuse import jit
from dimfuse.codegen.explain import explain
from dimfuse.codegen.planner import Planner
from dimfuse.lowering.limits import H100
from dimfuse.runtime.cuda import open_gpu
from dimfuse.shapes.dtypes import FLOATS
from dimfuse.shapes.from_numpy import trace
from dimfuse.shapes.signature import ALIGNMENT, Argument


def limited(device, **limits):
    """`device`, scheduled as if it had these limits. A small one takes small tensors for large."""
    smaller = copy.copy(open_gpu() if device == "cuda" else device)
    smaller.limits = replace(smaller.limits, **limits)
    return smaller


def sample(shape, dtype=np.float32, seed=0, skip=0):
    """Random values that start `skip` elements past an aligned address. Their sums are exact in float32."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype in FLOATS:
        values = rng.integers(-32, 33, shape) / 8
    else:
        values = rng.integers(*{"b": (0, 2), "u": (0, 100), "i": (-50, 50)}[dtype.kind], shape)
    return placed(np.asarray(values).astype(dtype), skip)


def placed(array, skip=0):
    """A row-major copy that starts `skip` elements past an aligned address."""
    memory = np.zeros(array.nbytes + ALIGNMENT + skip * array.itemsize, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT + skip * array.itemsize
    moved = np.ndarray(array.shape, array.dtype, memory, start)
    moved[...] = array
    return moved


def in_float64(function, *arrays):
    wide = [x.astype(np.float64) if isinstance(x, np.ndarray) and x.dtype in FLOATS else x for x in arrays]
    with np.errstate(all="ignore"):
        return function(*wide)


def assert_agrees(got, want):
    """Floats are within 1e-5 of `want`, or of its typical size, and one rounding. All else is equal."""
    if isinstance(want, tuple | list):
        for part, wanted in zip(got, want, strict=True):
            assert_agrees(part, wanted)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    if got.dtype not in FLOATS:
        np.testing.assert_array_equal(got, want)
        return
    want, limits = want.astype(np.float64), ml_dtypes.finfo(got.dtype)
    error, finite = 1e-12 if got.dtype == np.float64 else 1e-5, np.abs(want[np.isfinite(want)])
    floor = error * (finite.mean() if finite.size else 0) + float(limits.smallest_subnormal)
    np.testing.assert_allclose(got.astype(np.float64), want, rtol=error + float(limits.eps) / 2, atol=floor)


class Checked:
    """A jitted function whose every call is compared with the plain one in float64."""

    def __init__(self, function, device):
        self.function, self.compiled = function, jit(function, device=device)

    def __call__(self, *arrays):
        """The schedule of each launch."""
        assert_agrees(self.compiled(*arrays), in_float64(self.function, *arrays))
        return self.schedules(*arrays)

    def schedules(self, *arrays):
        return [kernel.schedule for kernel in self.compiled.explain(*arrays).kernels]

    def first_size(self, arrays_at, *words):
        """The least size, of a series without powers of two, whose first launch is described by `words`."""
        tried = {}
        for size in itertools.takewhile(lambda size: size < 2**21, (8 * int(1.6**k) + 16 for k in range(99))):
            tried[size] = self.schedules(*arrays_at(size))[0]
            if all(word in tried[size] for word in words):
                return size
        raise AssertionError(f"no size is scheduled as {words}: {tried}")


class Planned:
    """A function that is planned for layouts alone, so that its tensors may be of any size."""

    def __init__(self, function, *examples, limits=H100):
        def flat(inputs):
            results = function(*inputs)
            return list(results) if isinstance(results, tuple | list) else [results]

        names = [f"x{k}" for k in range(len(examples))]
        self.planner, self.limits = Planner(trace(flat, examples, names, None)), limits

    def plan(self, *arguments):
        return self.planner.plan(arguments, self.limits)

    def explain(self, *arguments):
        return explain(self.planner, arguments, self.limits)


def dense(*shape, dtype=np.float32):
    return Argument.contiguous(np.dtype(dtype), shape)
