"""Users' CUDA kernels run inside the plan, and all that looks at plans sees them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import dimfuse
from dimfuse import DeviceError, DimfuseError, InputError, TensorType, UnsupportedError, jit
from dimfuse.codegen.compiler import Nvrtc
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.ranges.space import dense_arguments, input_dims
from dimfuse.lowering.limits import H100
from dimfuse.testing import assert_agrees
from support import custom_ops
from support.mock_cuda import MockedLibrary, needs_compiler
from support.onnx_models import parse

COPY = "__global__ void copy(const float* x, float* y, int n) { if (threadIdx.x < n) y[threadIdx.x] = *x; }"


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def with_kernel(source, launch, rule=lambda ctx, x: x, **options):
    op = dimfuse.custom_op("mine", replace=True)(rule)
    op.cuda(source, **options)(launch)
    return op


def nvrtc():
    try:
        return Nvrtc()
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_a_template_serves_each_type(kernel_device, dtype):
    x, bias = normal(5, 77, dtype=dtype), normal(77, dtype=dtype)
    got = jit(custom_ops.axpy(), device=kernel_device)(x, bias, a=0.5)
    assert_agrees(got, 0.5 * x.astype(float) + bias.astype(float), (0.5 * x + bias).astype(dtype))


def test_halves_have_cuda_s_arithmetic_functions(kernel_device):
    source = """__global__ void mix(const half* x, half* y) {
      const half a = __ldg(x + uint(threadIdx.x)), sum = __hadd(a, a);
      y[threadIdx.x] = __hfma(sum, __hneg(a), __hdiv(__hmul(a, a), __hsub(sum, a)));
    }"""
    op = with_kernel(source, lambda go, y, x: go("mix", x, y, grid=1, block=x.size))
    assert jit(op, device=kernel_device)(np.float16([1.5, -3, 0.25])).tolist() == [-3, -21, 0.125]


def test_operands_are_made_dense_and_optional_ones_are_null(kernel_device):
    axpy = custom_ops.axpy()
    function = jit(
        lambda x, s: axpy(axpy(x.T, a=-2.0), np.ones(3, "f")) + axpy(s[None], a=3), device=kernel_device
    )
    x = normal(4, 9)[1:, ::2]
    assert_agrees(function(x, np.float32(2)), -2 * x.T.astype(float) + 7)
    assert function(x[:, :0], np.float32(2)).shape == (0, 3)


def test_several_results_take_one_launch(kernel_device):
    function = jit(custom_ops.row_statistics(), device=kernel_device)
    assert len(function.explain(normal(3, 5)).kernels) == 1

    @settings(max_examples=12)
    @given(st.integers(0, 5), st.sampled_from([0, 1, 31, 64, 65, 300]))
    def check(rows, n):
        x = normal(rows, n)
        assert_agrees(function(x), (x.astype(float).sum(1), (x > 0).sum(1)), (x.sum(1), (x > 0).sum(1)))

    check()


def test_a_result_may_go_unread(kernel_device):
    statistics, x = custom_ops.row_statistics(), normal(3, 40)
    assert_agrees(jit(lambda x: statistics(x)[1], device=kernel_device)(x), (x > 0).sum(1))


def test_other_types_and_devices_get_the_decomposition():
    function, x = jit(custom_ops.row_statistics(), device="cpu"), normal(3, 40)
    assert_agrees(function(x), (x.astype(float).sum(1), (x > 0).sum(1)))
    assert "custom kernel statistics" in str(function.explain(x))
    assert "custom kernel" not in str(function.explain(x.astype(float)))


def test_launches_share_scratch_and_may_have_three_axes(kernel_device):
    source = """
    template <class T, int K>
    __global__ void spread(const T* x, T* copies) { copies[blockIdx.z * K + threadIdx.z] = x[blockIdx.z]; }
    __global__ void count(const ITEM* copies, int* y, long long big) {
      atomicAdd(y + copies[blockIdx.x], big >> 40);
    }
    """

    def launch(launch, y, x):
        item = {"ITEM": x.dtype}
        _, copies = launch.scratch(3, np.int8), launch.scratch(2 * x.size, x.dtype)
        launch("spread", x, copies, grid=(1, 1, x.size), block=(1, 1, 2), template=(x.dtype, 2), defines=item)
        launch("count", copies, y, -(2**40), grid=copies.size, block=1, defines=item)

    op = with_kernel(source, launch, lambda ctx, x: TensorType(np.int32, [4]), zeroed=True)
    function = jit(op, device=kernel_device)
    assert function(np.int16([3, 0, 3])).tolist() == [-2, 0, 0, -4]
    assert function(np.int16([])).tolist() == [0, 0, 0, 0]


def test_a_kernel_runs_in_a_loop_and_as_a_gradient(kernel_device):
    axpy = custom_ops.axpy()
    axpy.gradient(lambda g, y, x, bias, *, a: axpy(g, a=a))

    def cubed(x):
        return dimfuse.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, axpy(s[1], a=2.0)), (0, x))[
            1
        ].sum()

    assert jit(dimfuse.grad(cubed), device=kernel_device)(normal(5)).tolist() == [8] * 5


@pytest.mark.gpu
def test_replayed_calls_see_new_data():
    axpy = custom_ops.axpy()
    function = jit(lambda x: axpy(axpy(axpy(axpy(x + 1, a=2.0) + 1, a=2.0) + 1, a=2.0) + 1), device="cuda")
    for k in range(30):
        assert (function(np.full(100, k, np.float32)) == 8 * k + 15).all()


def test_only_equal_uses_are_merged():
    axpy = custom_ops.axpy()
    function = jit(lambda x: [axpy(x, a=a) for a in (0.0, -0.0, 0.0)])
    assert sum("custom kernel" in x.schedule for x in function.explain(normal(3)).kernels) == 2


def test_an_integer_is_not_the_float_that_equals_it(kernel_device):
    source = "template <class K> __global__ void halve(float* y, K k) { *y = k / 2; }"
    op = with_kernel(
        source, lambda go, y, x, *, k: go("halve", y, k, grid=1, block=1), lambda ctx, x, *, k: x
    )
    function = jit(lambda x: (op(x, k=1), op(x, k=1.0), op(x + 1, k=1.0)), device=kernel_device)
    assert function(np.float32(0)) == (0, 0.5, 0.5)


def test_a_changed_source_is_not_taken_from_the_cache(kernel_device):
    for value in 1, 2:
        source = f"__global__ void fill(float* y) {{ *y = {value}; }}"
        op = with_kernel(source, lambda go, y, x: go("fill", y, grid=1, block=1))
        assert jit(op, device=kernel_device)(np.float32(0)) == value


def test_sizes_and_floats_compile_nothing_new():
    function = jit(custom_ops.axpy())
    assert function.cuda_source(normal(3, 5), a=0.5) == function.cuda_source(normal(70, 900), a=-1e9)


MODEL = """(float[m, n] x) => (y, total) {
    [scale] a = custom.Axpy<a = 2.0>(x)  b = Exp(a)  y = custom.Axpy(b)
    [rows] total, above = custom.Rows(y) }"""


@pytest.fixture
def model(tmp_path):
    custom_ops.axpy(onnx="custom::Axpy")
    custom_ops.row_statistics(onnx="custom::Rows")
    return dimfuse.compile(parse(MODEL), "cpu", cache_dir=tmp_path)


def test_explain_and_memory_count_it(model):
    first, *_, last = model.explain(m=1000, n=512).kernels
    assert (first.ops, first.bytes_moved) == (("Axpy 'scale'",), 2 * 4 * 512_000)
    assert (last.ops, last.bytes_moved) == (("Rows 'rows'",), 4 * 512_000 + 12 * 1000)
    assert 2 * 4 * 512_000 <= model.memory(m=1000, n=512).peak_bytes < 4 * 4 * 512_000


def test_many_compile_as_one_file(model):
    assert nvrtc().compile(model.cuda_source(m=8, n=8), "sm_90a")


def test_warm_up_finds_each_variant(model):
    nvrtc()
    few = model.warm_up(m=(2, 2), n=(64, 64), gpu="h100")
    assert model.warm_up(m=(2, 2), n=range(64, 129, 64), gpu="h100") == few + 1


@needs_compiler
def test_a_standalone_library_launches_it_as_the_planner_does(model, tmp_path):
    model.write_library(tmp_path, {"m": (1, 50), "n": (1, 500)}, gpu="h100")
    planner, library = Planner(model._graph), MockedLibrary(tmp_path, H100)
    for sizes in (1, 1), (7, 64), (50, 333):
        arguments = dense_arguments(planner.graph, dict(zip(input_dims(planner.graph), sizes, strict=True)))
        assert library.differences(planner.plan(arguments, H100), sizes) is None


def test_the_cpu_refuses_an_op_that_has_only_a_kernel(model):
    with pytest.raises(UnsupportedError, match="Axpy 'scale' has only a CUDA kernel"):
        model(x=normal(2, 2))


def test_a_compile_error_names_the_op_and_the_line(kernel_device):
    op = with_kernel(
        f"\n\n{COPY.replace('*x;', 'oops;')}", lambda launch, y, x: launch("copy", x, y, 1, grid=1, block=1)
    )
    pattern = r"(?s)the CUDA kernel of 'mine' \(.*test_custom_kernels.py:\d+\).*source of mine.3\b.*oops"
    with pytest.raises(Exception, match=pattern):
        jit(op, device=kernel_device)(normal(1))


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda go, y, x: go("copi", x, y, 1, grid=1, block=1), "no __global__ function 'copi', only copy"),
        (lambda go, y, x: go("copy", x, y, grid=1, block=1), r"copy\(const float\* x, .* cannot take 2 arg"),
        (lambda go, y, x: go("copy", x, y, 2**31, grid=1, block=1), "argument 2 of copy is 2147483648"),
        (lambda go, y, x: go("copy", x, y, "1", grid=1, block=1), "must be a tensor, a number or None"),
        (lambda go, y, x: go("copy", x, y, 1, grid=x.size / 2, block=1), "grid.x must be an integer"),
        (lambda go, y, x: go("copy", x, y, 1, grid=1, block=(64, 64)), "the threads of a block must be"),
        (lambda go, y, x: go("copy", x, y, 1, grid=1, block=1, defines={"A": "1"}), "the macro A must be"),
        (lambda go, y, x: go("copy", x, y, 1, grid=0, block=1), "launches no block that is given result 0"),
        (lambda go, y, x: x.shape[3], "raised IndexError"),
    ],
)
def test_a_bad_launch_is_refused(launch, message):
    with pytest.raises(InputError, match=message) as error:
        jit(with_kernel(COPY, launch)).explain(normal(4))
    assert "'mine'" in str(error.value) and "test_custom_kernels.py:" in str(error.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [("// __global__ void f() {}", "has no __global__"), (f"#include <cub/cub.cuh>\n{COPY}", "cub/cub.cuh")],
)
def test_a_bad_source_is_refused_at_once(source, message):
    with pytest.raises(DimfuseError, match=f"kernel of 'mine' .*{message}"):
        with_kernel(source, lambda launch, y, x: None)
