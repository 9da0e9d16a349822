"""The imitation as a device."""

import math
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.cache import KernelCache
from ...codegen.compiler import Nvrtc, compile_kernels
from ...codegen.plan import FaultSlot, KernelStep, OutputSlot, Plan
from ...lowering.limits import H100, DeviceLimits
from ...shapes.dtypes import INT32, Array
from ..arrays import NUMPY, Home
from ..device import Call, Runner
from ..parameters import fault_error
from .build import build_all
from .errors import KernelError, require
from .memory import Memory
from .products import multiply
from .worker import Schedule, shared_worker

SCHEDULES = (Schedule(reversed=False, poison=0xFF), Schedule(reversed=True, poison=0x7B))
"""As floats, the first poison is NaN and the second is huge."""
MOST_PARAMETER_BYTES = 32764


class ImitationDevice:
    """Runs each plan once for each of `schedules`, and demands the same bits from all of them."""

    def __init__(self, limits: DeviceLimits = H100, schedules: Sequence[Schedule] = SCHEDULES) -> None:
        self.limits = limits
        self.schedules = schedules

    def resident(self, home: Home) -> Home:
        return Home(NUMPY, None)

    def prepare(self, call: Call) -> Runner:
        plan = call.program.planner.plan(call.arguments, self.limits)
        return lambda arrays: [call.home.receive(result) for result in self.run(plan, arrays)]

    def run(self, plan: Plan, arrays: Sequence[Any]) -> list[Array]:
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


def _run(plan: Plan, arrays: Sequence[Any], schedule: Schedule) -> list[Array]:
    memory = Memory(plan, arrays, schedule.poison)
    for step in memory.steps():
        if isinstance(step, KernelStep):
            shared_worker().launch(step, memory, schedule)
        else:
            multiply(step, memory)
    for index, slot in enumerate(plan.slots):
        if isinstance(slot, FaultSlot) and (code := int(memory[index].view(INT32, (), ()))):
            raise fault_error(slot, code)
    slots = {index: slot for index, slot in enumerate(plan.slots) if isinstance(slot, OutputSlot)}
    return [memory[k].view(slots[k].dtype, slots[k].shape, slots[k].strides) for k in plan.outputs]


def check_launch(step: KernelStep, limits: DeviceLimits) -> None:
    name, threads = step.source.name, math.prod(step.block)
    bounds = re.search(r"__launch_bounds__\(\s*(\d+)\s*[,)]", step.source.text)
    most_threads = min(limits.threads_per_block, int(bounds[1])) if bounds else limits.threads_per_block
    fits = all(1 <= size <= most for size, most in zip(step.grid, limits.grid, strict=True))
    require(fits, f"{name}: the grid {step.grid} is not within {limits.grid}")
    fits = min(step.block) >= 1 and step.block[2] <= 64 and threads <= most_threads
    require(fits, f"{name}: the block {step.block} is not within {most_threads} threads")
    fits = 1 <= step.cluster <= limits.blocks_per_cluster and step.grid[0] % step.cluster == 0
    require(fits, f"{name}: a cluster of {step.cluster} is too large, or does not divide {step.grid}")
    fits = 0 <= step.shared_bytes <= limits.shared_bytes_per_block
    require(fits, f"{name}: {step.shared_bytes} bytes of shared memory are too many")
    fits = 8 * len(step.slots) + step.scalar_bytes * len(step.scalars) <= MOST_PARAMETER_BYTES
    require(fits, f"{name}: its parameters are too many")


def _check_same(position: int, ours: Array, theirs: Array) -> None:
    bits = f"V{ours.itemsize}"
    differs = ours.view(bits) != theirs.view(bits)
    if differs.any():
        index = tuple(np.argwhere(differs)[0].tolist())
        raise KernelError(
            f"a race, or memory that was never written: output {position} of shape {ours.shape} is "
            f"{ours[index]} or {theirs[index]} at {index}, and differs at {differs.sum()} places in all"
        )
