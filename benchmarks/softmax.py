"""The function that most benchmarks measure, and its kernels at any size, without an array or a GPU."""

import numpy as np

from dimfuse.codegen.plan import KernelStep
from dimfuse.codegen.planner import Planner
from dimfuse.shapes.from_numpy import trace
from dimfuse.shapes.signature import Argument


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_graph(dtype):
    """What `jit` traces for a matrix."""
    return trace(lambda inputs: [softmax(*inputs)], [Argument.contiguous(dtype, (8, 128))], ["x"], float)


def softmax_kernels(dtype, shapes, limits):
    """The distinct kernels that dense matrices of these shapes launch."""
    planner = Planner(softmax_graph(dtype))
    plans = (planner.plan([Argument.contiguous(dtype, shape)], limits) for shape in shapes)
    sources = (step.source for plan in plans for step in plan.steps if isinstance(step, KernelStep))
    return list(dict.fromkeys(sources))
