"""The imitation as a device."""

import math
import os
import re

import numpy as np

from dimfuse.codegen.cache import KernelCache
from dimfuse.codegen.compiler import Nvrtc, compile_kernels
from dimfuse.codegen.plan import FaultSlot, KernelStep
from dimfuse.lowering.limits import H100
from dimfuse.runtime.arrays import NUMPY, Home
from dimfuse.runtime.parameters import fault_error
from dimfuse.shapes.dtypes import FLOATS, INT32, widened

from .build import KernelError, build_all
from .memory import Memory
from .worker import Schedule, shared_worker

SCHEDULES = (Schedule(reversed=False, poison=0xFF), Schedule(reversed=True, poison=0x7B))
"""As floats, the first poison is NaN and the second is huge."""
MOST_PARAMETER_BYTES = 32764


class ImitationDevice:
    """Runs each plan once for each of `schedules`, and demands the same bits from all of them."""

    def __init__(self, limits=H100, schedules=SCHEDULES):
        self.limits = limits
        self.schedules = schedules

    def resident(self, home):
        return Home(NUMPY, None)

    def prepare(self, call):
        plan = call.program.planner.plan(call.arguments, self.limits)
        return lambda arrays: [call.home.receive(result) for result in self.run(plan, arrays)]

    def run(self, plan, arrays):
        """The outputs of `plan`, as NumPy arrays."""
        launches = [step for step in plan.steps if isinstance(step, KernelStep)]
        for step in launches:
            check_launch(step, self.limits)
        build_all(step.source for step in launches)
        if os.environ.get("DIMFUSE_TEST_NVRTC"):  # g++ accepts some code that CUDA's compilers refuse.
            compile_kernels(
                (step.source for step in launches), self.limits.capability, Nvrtc(), KernelCache()
            )
        first, *others = (_run(plan, arrays, schedule) for schedule in self.schedules)
        for other in others:
            for position, (ours, theirs) in enumerate(zip(first, other, strict=True)):
                _check_same(position, ours, theirs)
        return first


def _run(plan, arrays, schedule):
    memory = Memory(plan, arrays, schedule.poison)
    for step in memory.steps():
        if isinstance(step, KernelStep):
            shared_worker().launch(step, memory, schedule)
        else:
            _multiply(step, memory)
    for slot, buffer in zip(plan.slots, memory, strict=True):
        if isinstance(slot, FaultSlot) and (code := int(buffer.view(INT32, (), ()))):
            raise fault_error(slot, code)
    outputs = ((memory[index], plan.slots[index]) for index in plan.outputs)
    return [buffer.view(slot.dtype, slot.shape, slot.strides) for buffer, slot in outputs]


def _multiply(step, memory):
    def operand(matrices, rows, columns):
        leading = matrices.leading
        lines, length = (columns, rows) if matrices.transposed else (rows, columns)
        _require(lines == 1 or leading >= length, f"rows overlap in {step}")
        _require(matrices.batch_stride >= 0, f"a batch stride is negative in {step}")
        strides = (matrices.batch_stride, *((1, leading) if matrices.transposed else (leading, 1)))
        view = memory[matrices.slot].view(step.dtype, (step.batch, rows, columns), strides, matrices.offset)
        return view.astype(widened(step.dtype), order="C")

    _require(step.dtype in FLOATS and min(step.batch, step.m, step.n, step.k) > 0, f"cuBLAS refuses {step}")
    out = memory[step.out].view(step.dtype, (step.batch, step.m, step.n), (step.m * step.n, step.n, 1))
    with np.errstate(all="ignore"):
        result = operand(step.left, step.m, step.k) @ operand(step.right, step.k, step.n)
        if step.addend is not None:
            result += memory[step.addend].view(step.dtype, out.shape, (step.m * step.n, step.n, 1))
        if step.bias is not None:
            result += memory[step.bias].view(step.dtype, (step.n,), (1,))
        out[...] = np.maximum(result, 0) if step.relu else result


def check_launch(step, limits):
    name, threads = step.source.name, math.prod(step.block)
    bounds = re.search(r"__launch_bounds__\(\s*(\d+)\s*[,)]", step.source.text)
    most_threads = min(limits.threads_per_block, int(bounds[1])) if bounds else limits.threads_per_block
    fits = all(1 <= size <= most for size, most in zip(step.grid, limits.grid, strict=True))
    _require(fits, f"{name}: the grid {step.grid} is not within {limits.grid}")
    fits = min(step.block) >= 1 and step.block[2] <= 64 and threads <= most_threads
    _require(fits, f"{name}: the block {step.block} is not within {most_threads} threads")
    fits = 1 <= step.cluster <= limits.blocks_per_cluster and step.grid[0] % step.cluster == 0
    _require(fits, f"{name}: a cluster of {step.cluster} is too large, or does not divide {step.grid}")
    fits = 0 <= step.shared_bytes <= limits.shared_bytes_per_block
    _require(fits, f"{name}: {step.shared_bytes} bytes of shared memory are too many")
    fits = 8 * len(step.slots) + step.scalar_bytes * len(step.scalars) <= MOST_PARAMETER_BYTES
    _require(fits, f"{name}: its parameters are too many")


def _check_same(position, ours, theirs):
    bits = f"V{ours.itemsize}"
    differs = ours.view(bits) != theirs.view(bits)
    if differs.any():
        index = tuple(np.argwhere(differs)[0].tolist())
        raise KernelError(
            f"a race, or memory that was never written: output {position} of shape {ours.shape} is "
            f"{ours[index]} or {theirs[index]} at {index}, and differs at {differs.sum()} places in all"
        )


def _require(condition, message):
    if not condition:
        raise KernelError(message)
