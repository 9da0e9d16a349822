"""Long plans of small integer kernels, which run on a GPU and in the simulated driver, with their results."""

import ctypes
import struct
from functools import partial
from typing import NamedTuple

import numpy as np

from dimfuse.codegen.plan import (
    ConstantSlot,
    FaultSlot,
    InputSlot,
    KernelSource,
    KernelStep,
    Plan,
    ScratchSlot,
)
from dimfuse.shapes.dtypes import INT32
from support.plans import output

BAD = -77
"""A call whose first argument holds this has a fault."""


def ints_at(address, size):
    return np.frombuffer((ctypes.c_int32 * size).from_address(address), INT32)


class Kernel(NamedTuple):
    """``y = formula(a, b)``, where `b` is an array, a number or a fault flag."""

    name: str
    second: str
    body: str

    def step(self, slots, size):
        parameters = f"const unsigned* a, {self.second}, unsigned* y, int n"
        text = f"""extern "C" __global__ void {self.name}({parameters}) {{
            const int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) {{ {self.body} }}
        }}\n"""
        launch = {"grid": (-(-size // 256), 1, 1), "block": (256, 1, 1), "cluster": 1, "shared_bytes": 0}
        source = KernelSource(self.name, text)
        return KernelStep(source=source, **launch, slots=slots, scalars=(size,), scalar_bytes=4)

    def simulate(self, parameters):
        a, b, y, size = struct.unpack("QqQi", parameters)
        array = partial(ints_at, size=size)
        if self is CHECK and BAD in array(a):
            ctypes.c_int32.from_address(b).value = 1
        array(y)[:] = array(a) if self is CHECK else 3 * array(a) + (array(b) if self is MIX else b)


MIX = Kernel("mix_arrays", "const unsigned* b", "y[i] = 3 * a[i] + b[i];")
SHIFT = Kernel("mix_number", "long long b", "y[i] = 3 * a[i] + b;")
CHECK = Kernel("check_array", "int* fault", f"y[i] = a[i]; if (int(a[i]) == {BAD}) *fault = 1;")
KERNELS = {kernel.name: kernel for kernel in (MIX, SHIFT, CHECK)}


class Chain(NamedTuple):
    """Checks its first argument, and then mixes in one operand after another.

    An operand is the position of an argument, or None for a constant. The value is a result after each of
    the steps in `taps`, and at the end. Arguments are `size` dense int32, but for a scalar at `number`.
    """

    operands: tuple[int | None, ...]
    taps: frozenset[int] = frozenset()
    number: int | None = None

    def plan(self, size):
        stride = 4 * size + -4 * size % 256
        slots = [InputSlot(0), FaultSlot(("a bad value",)), ConstantSlot(_constant(size))]
        slots.append(ScratchSlot(4 * size, stride))
        steps, outputs = [CHECK.step((0, 1, 3), size)], []
        for k, operand in enumerate(self.operands):
            value, second = len(slots) - 1, 2
            if operand is not None:
                second = len(slots)
                slots.append(InputSlot(operand))
            if self._is_result(k):
                outputs.append(len(slots))
            slots.append(
                output(size, dtype=INT32) if self._is_result(k) else ScratchSlot(4 * size, k % 2 * stride)
            )
            kernel = SHIFT if operand is not None and operand == self.number else MIX
            steps.append(kernel.step((value, second, len(slots) - 1), size))
        return Plan(tuple(slots), tuple(steps), tuple(outputs), arena_bytes=2 * stride)

    def expected(self, arrays):
        value, results = arrays[0], []
        for k, operand in enumerate(self.operands):
            value = 3 * value + (_constant(len(value)) if operand is None else arrays[operand])
            results += [value] * self._is_result(k)
        return results

    def _is_result(self, k):
        return k in self.taps or k == len(self.operands) - 1


def _constant(size):
    return np.arange(size, dtype=INT32)
