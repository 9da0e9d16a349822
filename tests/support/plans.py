"""Plans written by hand, to test devices without the compiler in front of them."""

from dimfuse.codegen.plan import FaultSlot, InputSlot, KernelSource, KernelStep, OutputSlot, Plan
from dimfuse.shapes.dtypes import FLOAT32
from dimfuse.shapes.signature import Argument


def launch(parameters, body, slots, *, blocks=1, threads=32, cluster=1, shared=0, scalars=(), scalar_bytes=4):
    """A step whose kernel has `t` for its thread's index in the block, and `i` for that in the grid."""
    indices = "[[maybe_unused]] const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
    text = f'extern "C" __global__ void by_hand({parameters}) {{\n{indices}\n{body}\n}}\n'
    return KernelStep(
        source=KernelSource("by_hand", text),
        grid=(blocks, 1, 1),
        block=(threads, 1, 1),
        cluster=cluster,
        shared_bytes=shared,
        slots=tuple(slots),
        scalars=tuple(scalars),
        scalar_bytes=scalar_bytes,
    )


def output(*shape, dtype=FLOAT32):
    return OutputSlot(dtype, shape, Argument.contiguous(dtype, shape).strides)


def one_kernel(parameters, body, result, *, inputs=1, **options):
    """A plan whose kernel takes the inputs, and then its one result."""
    step = launch(parameters, body, range(inputs + 1), **options)
    return Plan((*map(InputSlot, range(inputs)), result), (step,), (inputs,))


def doubling(size):
    """``2 * x``, for `size` dense float32 elements."""
    parameters, body = "const float* x, float* y, int n", "if (i < n) y[i] = 2 * x[i];"
    return one_kernel(parameters, body, output(size), blocks=-(-size // 32), scalars=[size])


def gather(size):
    """``x[index]``, for `size` float32 elements and 32 int64 indices."""
    parameters = "const float* x, const long long* index, float* y, int* fault, int n"
    body = (
        "auto k = index[i]; y[i] = 0; if (k < 0) *fault = 1; else if (k >= n) *fault = 2; else y[i] = x[k];"
    )
    slots = (
        InputSlot(0),
        InputSlot(1),
        output(32),
        FaultSlot(("an index is negative", "an index is too large")),
    )
    return Plan(slots, (launch(parameters, body, range(4), scalars=[size]),), (2,))
