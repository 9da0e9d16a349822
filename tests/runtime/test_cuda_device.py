"""The CUDA device, on plans written by hand."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dimfuse.codegen.plan import (
    WORKSPACE_BYTES,
    ConstantSlot,
    FaultSlot,
    InputSlot,
    MatmulStep,
    Matrices,
    OutputSlot,
    Plan,
    ScratchSlot,
)
from dimfuse.runtime.cuda import open_gpu, synchronize
from dimfuse.runtime.selection import DeviceChoice
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT64
from dimfuse.shapes.errors import DeviceError, InputError
from support.libraries import LIBRARIES
from support.plans import doubling, gather, launch, one_kernel, output

pytestmark = pytest.mark.gpu

X = np.arange(1000, dtype=np.float32)
SHARED = "float* s = reinterpret_cast<float*>(shared_memory());"


@pytest.fixture
def gpu():
    yield open_gpu()
    open_gpu().synchronize()


@pytest.fixture(params=LIBRARIES)
def library(request):
    with LIBRARIES[request.param]() as library:
        yield library


@pytest.fixture
def torch():
    with LIBRARIES["torch"]():
        yield sys.modules["torch"]


def run(plan, *arrays):
    return open_gpu().bind(plan, arrays)(arrays)


def run_python(code):
    path = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})"
    start = "import numpy as np; from support.plans import *; from dimfuse.runtime.cuda import open_gpu"
    command = [sys.executable, "-c", "\n".join([path, start, code])]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_limits_are_read_from_the_gpu(gpu, torch):
    known, limits = torch.cuda.get_device_properties(0), gpu.limits
    assert limits.capability == (known.major, known.minor)
    assert limits.multiprocessors == known.multi_processor_count
    assert limits.shared_bytes_per_block == known.shared_memory_per_block_optin
    assert limits.cache_bytes == known.L2_cache_size
    if "H100" in known.name or "H200" in known.name:
        assert limits.blocks_per_cluster == 8


def test_a_missing_gpu_is_named():
    with pytest.raises(DeviceError, match="there is no cuda:999"):
        DeviceChoice("cuda:999")


def test_results_are_of_the_kind_that_was_given(gpu, library):
    x = library.put(X)
    runner = gpu.bind(doubling(1000), [x])
    (first,), (second,) = runner([x]), runner([library.put(X + 1)])
    assert type(first) is type(x)
    np.testing.assert_array_equal(library.get(first), 2 * X)
    np.testing.assert_array_equal(library.get(second), 2 * X + 2)


def test_a_view_keeps_its_strides_and_alignment(library):
    body = "y[i] = x[2 * i] + reinterpret_cast<unsigned long long>(x) % 16;"
    x = library.put(X)[1:65:2]
    (y,) = run(one_kernel("const float* x, float* y", body, output(32)), x)
    np.testing.assert_array_equal(library.get(y), X[1:65:2] + 4)


def test_host_arrays_may_be_reversed_or_mostly_gaps():
    (y,) = run(one_kernel("const float* x, float* y", "y[i] = x[-i];", output(32)), X[31::-1])
    np.testing.assert_array_equal(y, X[31::-1])
    np.testing.assert_array_equal(run(doubling(10), X[::100])[0], 2 * X[::100])


def test_results_may_be_transposed_empty_or_scalar(library):
    slots = InputSlot(0), OutputSlot(FLOAT32, (4, 8), (1, 4)), output(3, 0), output(), InputSlot(1)
    step = launch("const float* x, float* y, float* z", "y[i] = x[i]; if (!i) *z = x[5];", (0, 1, 3))
    y, empty, z = run(Plan(slots, (step,), (1, 2, 3)), library.put(X), library.put(X[:0]))
    np.testing.assert_array_equal(library.get(y), X[:32].reshape(8, 4).T)
    assert tuple(empty.shape) == (3, 0)
    assert (tuple(z.shape), library.get(z)) == ((), 5)


def test_a_plan_may_have_no_steps(library):
    (y,) = run(Plan((InputSlot(0), output(0)), (), (1,)), library.put(X[:0]))
    assert library.get(y).shape == (0,)


def test_constants_scratch_numbers_and_host_arrays_meet(library):
    slots = (
        *map(InputSlot, range(4)),
        ConstantSlot(X + 7),
        ScratchSlot(128),
        ScratchSlot(128, 256),
        output(32),
    )
    steps = (
        launch("const float* x, const float* h, float* s", "s[i] = x[i] + h[i];", (0, 1, 5)),
        launch("double f, long long n, const float* c, float* s", "s[i] = c[i] * f + n;", (2, 3, 4, 6)),
        launch("const float* a, const float* b, float* y", "y[i] = a[i] + b[i];", (5, 6, 7)),
    )
    (y,) = run(Plan(slots, steps, (7,), arena_bytes=512), library.put(X), 3 * X, 0.5, -9)
    np.testing.assert_array_equal(library.get(y), (4 * X + (X + 7) * 0.5 - 9)[:32])


@pytest.mark.parametrize(
    ("types", "scalars", "width"),
    [(("int", "unsigned", "int"), (-3, 2**32 - 1, 5), 4), (("long long",) * 3, (-(2**40), 2**31, 5), 8)],
)
def test_scalars_arrive(types, scalars, width):
    parameters = "long long* y, {} a, {} b, {} c".format(*types)
    options = {"inputs": 0, "threads": 1, "scalars": scalars, "scalar_bytes": width}
    (y,) = run(one_kernel(parameters, "y[0] = a; y[1] = b; y[2] = c;", output(3, dtype=INT64), **options))
    assert tuple(y) == scalars


def test_a_block_may_take_all_the_shared_memory(gpu):
    nbytes = gpu.limits.shared_bytes_per_block
    body = SHARED + f"s[{nbytes // 4 - 1} - t] = x[t]; __syncthreads(); y[t] = s[{nbytes // 4 - 32} + t];"
    (y,) = run(one_kernel("const float* x, float* y", body, output(32), shared=nbytes), X)
    np.testing.assert_array_equal(y, X[31::-1])


@pytest.mark.parametrize(("cluster", "shared"), [(2, 128), (8, 128), (8, 200_000)])
def test_the_blocks_of_a_cluster_read_each_other(gpu, library, cluster, shared):
    if cluster > gpu.limits.blocks_per_cluster or shared > gpu.limits.shared_bytes_per_block:
        pytest.skip("the GPU has no such clusters")
    sync = "cluster_arrive(); cluster_wait();"
    peer = "*cluster_peer(s + t, (cluster_rank() + 1) % cluster_blocks())"
    body = SHARED + f"s[t] = x[i]; {sync} y[i] = {peer}; {sync}"
    x = np.arange(3 * cluster * 32, dtype=np.float32).reshape(3, cluster, 32)
    options = {"blocks": 3 * cluster, "cluster": cluster, "shared": shared}
    (y,) = run(one_kernel("const float* x, float* y", body, output(*x.shape), **options), library.put(x))
    np.testing.assert_array_equal(library.get(y), np.roll(x, -1, axis=1))


def test_an_illegal_launch_is_named_and_does_no_harm():
    plan = doubling(1000)
    with pytest.raises(DeviceError, match=r"cannot launch by_hand .*2048"):
        run(replace(plan, steps=(replace(plan.steps[0], block=(2048, 1, 1)),)), X)
    np.testing.assert_array_equal(run(plan, X)[0], 2 * X)


def test_running_out_of_memory_is_reported(library):
    with pytest.raises(DeviceError, match="out of memory"):
        run(Plan((InputSlot(0), output(2**40)), (), (1,)), library.put(X))
    np.testing.assert_array_equal(library.get(run(doubling(1000), library.put(X))[0]), 2 * X)


def product(dtype, batch, m, n, k, left, right):
    step = MatmulStep(dtype=dtype, batch=batch, m=m, n=n, k=k, left=left, right=right, out=2)
    slots = InputSlot(0), InputSlot(1), output(batch, m, n, dtype=dtype), ScratchSlot(WORKSPACE_BYTES)
    return Plan(slots, (step,), (2,), arena_bytes=WORKSPACE_BYTES, workspace=3)


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16, FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize(("batch", "m", "n", "k"), [(1, 5, 7, 3), (4, 5, 7, 3), (2, 1, 7, 3), (1, 5, 1, 1)])
def test_matrix_products_in_every_layout(dtype, batch, m, n, k):
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 5, (batch, m, k)), random.integers(-4, 5, (k, n))  # Exact in every type.

    def stored(slot, matrices, transposed, batched):
        lines = matrices.mT if transposed else matrices
        padded = np.pad(lines, [(0, 0)] * (lines.ndim - 1) + [(1, 2)]).astype(dtype, order="C")
        batch_stride = padded[0].size if batched else 0
        return padded, Matrices(slot, 1, batch_stride, padded.shape[-1], transposed)

    for flip_a, flip_b in np.ndindex(2, 2):
        (x, left), (y, right) = stored(0, a, bool(flip_a), True), stored(1, b, bool(flip_b), False)
        (got,) = run(product(dtype, batch, m, n, k, left, right), x, y)
        np.testing.assert_array_equal(got.astype(np.float64), a @ b)


def test_float32_products_keep_their_precision(library):
    a, b = np.random.default_rng(0).standard_normal((2, 512, 512), np.float32)
    plan = product(FLOAT32, 1, 512, 512, 512, Matrices(0, 0, 0, 512, False), Matrices(1, 0, 0, 512, False))
    (got,) = run(plan, library.put(a), library.put(b))
    want = a.astype(np.float64) @ b
    assert np.linalg.norm(library.get(got)[0] - want) < 1e-5 * np.linalg.norm(want)  # TF32 is off by 3e-4.


def test_a_fault_is_raised_at_once_for_results_on_the_host(gpu):
    good, bad = np.arange(32), np.arange(32) + 990
    runner = gpu.bind(gather(1000), [X, good])
    with pytest.raises(InputError, match=r"^an index is too large$"):
        runner([X, bad])
    with pytest.raises(InputError, match=r"^an index is negative$"):
        runner([X, -good])
    np.testing.assert_array_equal(runner([X, good])[0], X[:32])


def test_a_fault_is_raised_later_and_once_for_results_on_the_gpu(gpu, library):
    if not library.on_gpu:
        pytest.skip("the results are on the host")
    x, good, bad = library.put(X), library.put(np.arange(32)), library.put(np.arange(32) + 990)
    runner, other = gpu.bind(gather(1000), [x, good]), gpu.bind(doubling(1000), [x])
    for report in (lambda: runner([x, good]), lambda: other([x]), synchronize):
        library.get(runner([x, bad])[0])
        with pytest.raises(InputError, match=r"too large \(in an earlier call"):
            report()
        np.testing.assert_array_equal(library.get(runner([x, good])[0]), X[:32])


def test_each_of_many_fault_slots_keeps_its_message():
    plan = gather(1000)
    for k in range(1100):  # More than a page of them.
        numbered = replace(plan, slots=(*plan.slots[:3], FaultSlot((f"slot {k}", ""))))
        runner = open_gpu().bind(numbered, [X, np.arange(32)])
        if k % 100 == 0:
            with pytest.raises(InputError, match=f"^slot {k}$"):
                runner([X, -np.arange(32)])


def test_threads_share_a_runner_and_see_only_their_own_faults(gpu):
    runner = gpu.bind(gather(1000), [X, np.arange(32)])

    def work(start):
        try:
            return runner([X, np.arange(32) + start])[0][0]
        except InputError:
            return None

    starts = [5000 if k % 3 == 0 else k for k in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, starts)) == [None if k == 5000 else k for k in starts]


@pytest.fixture
def late(gpu):
    """Two calls that do not wait: one that is healthy, and one with a bad index, which then has run."""
    from pycuda import gpuarray

    with gpu.context.for_pycuda():
        arrays = [gpuarray.to_gpu(x) for x in (X, np.arange(32), np.arange(32) + 990)]
        runner = gpu.bind(gather(1000), arrays[:2])

        def healthy():
            runner(arrays[:2])
            gpu.context.synchronize()

        def faulty():
            runner(arrays[::2])
            gpu.context.synchronize()

        yield healthy, faulty
        arrays.clear()


def test_a_late_fault_is_raised_in_its_own_thread(late):
    healthy, faulty = late
    with ThreadPoolExecutor(1) as other:
        other.submit(faulty).result()
        healthy()
        with pytest.raises(InputError, match=r"too large \(in an earlier call"):
            other.submit(healthy).result()
        other.submit(healthy).result()


def test_synchronize_reports_the_faults_of_all_threads_and_takes_none_away(late):
    healthy, faulty = late
    with ThreadPoolExecutor(1) as other:
        other.submit(faulty).result()
        faulty()
        with pytest.raises(InputError, match="too large; an index is too large, in another thread"):
            synchronize()
        synchronize()
        with pytest.raises(InputError, match=r"too large \(in an earlier call"):
            other.submit(synchronize).result()
        other.submit(healthy).result()


def test_no_thread_inherits_the_fault_of_one_that_has_ended(late):
    healthy, faulty = late
    for call in faulty, healthy, healthy:
        with ThreadPoolExecutor(1) as other:
            other.submit(call).result()
    with pytest.raises(InputError, match="too large, in another thread"):
        synchronize()


def test_threads_may_use_streams_of_their_own(gpu, torch):
    runner = gpu.bind(doubling(1000), [torch.zeros(1000, device="cuda")])

    def work(k):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((1000,), float(k), device="cuda")
            for _ in range(20):
                (x,) = runner([x])
            return x.unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(16))) == [[k * 2**20] for k in range(16)]


def double_and_square(n):
    matrices = Matrices(1, 0, 0, n, False)
    square = MatmulStep(dtype=FLOAT32, batch=1, m=n, n=n, k=n, left=matrices, right=matrices, out=2)
    slots = InputSlot(0), ScratchSlot(4 * n * n, WORKSPACE_BYTES), output(n, n), ScratchSlot(WORKSPACE_BYTES)
    steps = *doubling(n * n).steps, square
    return Plan(slots, steps, (2,), arena_bytes=WORKSPACE_BYTES + 4 * n * n, workspace=3)


def test_work_is_queued_on_torchs_current_stream_without_waiting(gpu, torch):
    x = torch.zeros(16, 16, device="cuda")
    runner, stream = gpu.bind(double_and_square(16), [x]), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for value in (1, 2):  # The first round loads torch's and cuBLAS's kernels, which waits for the GPU.
            torch.cuda._sleep(200_000_000)
            (y,) = runner([x.fill_(value)])
            busy = not stream.query()
            assert y.unique().tolist() == [64 * value**2]
    assert busy


def test_work_is_queued_on_cupys_current_stream(gpu):
    cupy = pytest.importorskip("cupy")
    code = 'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 200000000;) {} }'
    x, spin = cupy.zeros((16, 16), np.float32), cupy.RawKernel(code, "spin")
    runner = gpu.bind(double_and_square(16), [x])
    gpu.synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for value in (1, 2):
            spin((1,), (1,), ())
            x.fill(value)
            np.testing.assert_array_equal(runner([x])[0].get(), 64 * value**2)


def test_torch_can_capture_a_warm_call_in_a_graph(gpu, torch):
    x = torch.zeros(16, 16, device="cuda")
    runner, graph = gpu.bind(double_and_square(16), [x]), torch.cuda.CUDAGraph()
    runner([x])
    with torch.cuda.graph(graph):
        (y,) = runner([x])
    x.fill_(1)
    graph.replay()
    assert y.unique().tolist() == [64]


def test_torch_owns_the_results_and_the_scratch(gpu, torch):
    x = torch.zeros(256, 256, device="cuda")
    runner, before = gpu.bind(double_and_square(256), [x]), torch.cuda.memory_allocated()
    (y,) = runner([x])
    assert y.device == x.device
    assert torch.cuda.memory_allocated() - before == y.nbytes


def test_the_pool_reuses_memory(gpu):
    from pycuda import gpuarray

    with gpu.context.for_pycuda():
        x = gpuarray.to_gpu(X)
        runner = gpu.bind(doubling(1000), [x])
        assert len({runner([x])[0].ptr for _ in range(20)}) <= 2
        del x


def test_a_process_ends_cleanly_after_threads_that_raise():
    done = run_python("""
import threading
x = np.ones(1000, np.float32)
def work():
    arguments = [x, np.arange(32) + 5000]
    open_gpu().bind(gather(1000), arguments)(arguments)
threads = [threading.Thread(target=work) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(open_gpu().bind(doubling(1000), [x])([x])[0].sum())
""")
    assert (done.returncode, done.stdout, done.stderr.count("is too large")) == (0, "2000.0\n", 4), (
        done.stderr
    )


def test_arrays_of_another_pycuda_context_go_through_the_host():
    done = run_python("""
import pycuda.autoinit
from pycuda import gpuarray
x = gpuarray.to_gpu(np.ones(1000, np.float32))
(y,) = open_gpu().bind(doubling(1000), [x])([x])
print(type(y).__name__, y.get().sum(), x.get().sum())
""")
    assert (done.returncode, done.stdout, done.stderr) == (0, "GPUArray 2000.0 1000.0\n", "")


@pytest.mark.parametrize("call", ["work()", "ThreadPoolExecutor().submit(work).result()"])
def test_the_last_calls_fault_is_reported_at_exit(call):
    done = run_python(f"""
from concurrent.futures import ThreadPoolExecutor
import pycuda.autoprimaryctx
from pycuda import gpuarray
arguments = [gpuarray.to_gpu(np.ones(1000, np.float32)), gpuarray.to_gpu(np.arange(32) + 5000)]
def work():
    return open_gpu().bind(gather(1000), arguments)(arguments)
(y,) = {call}
y.get()
""")
    assert done.returncode == 0, done.stderr
    assert re.search(r"an index is too large.* \(in an earlier call", done.stderr)
