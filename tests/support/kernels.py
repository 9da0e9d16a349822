"""Running generated kernels against NumPy in float64, and finding the sizes that reach a schedule."""

import copy
import itertools
from dataclasses import replace

import numpy as np

from dimfuse import jit
from dimfuse.codegen.explain import explain
from dimfuse.codegen.planner import Planner
from dimfuse.lowering.limits import H100
from dimfuse.runtime.cuda import open_gpu
from dimfuse.shapes.dtypes import FLOATS
from dimfuse.shapes.from_numpy import trace
from dimfuse.shapes.signature import Argument
from dimfuse.testing import assert_agrees
from dimfuse.testing import placed as placed
from dimfuse.testing import sample as sample


def limited(device, **limits):
    """`device`, scheduled as if it had these limits. A small one takes small tensors for large."""
    smaller = copy.copy(open_gpu() if device == "cuda" else device)
    smaller.limits = replace(smaller.limits, **limits)
    return smaller


def in_float64(function, *arrays):
    wide = [x.astype(np.float64) if isinstance(x, np.ndarray) and x.dtype in FLOATS else x for x in arrays]
    with np.errstate(all="ignore"):
        return function(*wide)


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
