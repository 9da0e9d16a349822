"""The GPU and its imitation must give each intrinsic the meaning that intrinsics.cuh documents."""

import ml_dtypes
import numpy as np
import pytest

from dimfuse.codegen.cache import KernelCache
from dimfuse.codegen.compiler import Nvrtc, compile_kernels
from dimfuse.runtime.cuda import open_gpu
from dimfuse.runtime.imitation import KernelError
from dimfuse.shapes.errors import DeviceError
from support.devices import imitation_device
from support.plans import one_kernel, output

INT32 = np.dtype(np.int32)


def run(device, plan, *arrays):
    if device == "cuda":
        return open_gpu().bind(plan, arrays)(arrays)[0]
    return device.run(plan, arrays)[0]


def product(mma, transposed, wait="wait_copies<0>(); sync_warp();"):
    """16 rows of `a` times 8 columns of `b`, 32 bytes each. The last row of `a` is filled with zeros."""
    row = "16 * t" if transposed else "t % 8 * 32 + t / 8 * 16"
    body = f"""
    unsigned char* s = shared_memory();
    copy_async<16>(s + 16 * t, a + 16 * t, t < 30);
    copy_async<8>(s + 512 + 8 * t, b + 8 * t, true);
    commit_copies();
    {wait}
    unsigned left[4], right[2];
    load_matrices<false>(left, s + t % 16 * 32 + t / 16 * 16);
    load_matrices<{int(transposed)}>(right, s + 512 + {row});
    float c[4] = {{1, 1, 1, 1}};
    {mma}(c, left, right[0], right[1]);
    EACH(e, 4) y[(t / 4 + e / 2 * 8) * 8 + t % 4 * 2 + e % 2] = c[e];"""
    parameters = "const unsigned char* a, const unsigned char* b, float* y"
    return one_kernel(parameters, body, output(16, 8), inputs=2, shared=768)


PRODUCTS = [
    ("mma_half", np.float16, False),
    ("mma_bfloat", ml_dtypes.bfloat16, True),
    ("mma_tf32", np.float32, False),
]


@pytest.mark.parametrize(("mma", "dtype", "transposed"), PRODUCTS)
def test_fragments_make_a_matrix_product(kernel_device, mma, dtype, transposed):
    depth, random = 32 // np.dtype(dtype).itemsize, np.random.default_rng(0)
    a, b = random.integers(-9, 9, (16, depth)), random.integers(-9, 9, (depth, 8))
    stored = np.ascontiguousarray(b if transposed else b.T)
    result = run(kernel_device, product(mma, transposed), a.astype(dtype), stored.astype(dtype))
    a[-1] = 0
    np.testing.assert_array_equal(result, a @ b + 1)


@pytest.mark.parametrize("wait", ["sync_warp();", "wait_copies<1>(); sync_warp();"])
def test_the_imitation_notices_a_copy_that_has_not_landed(wait):
    a, b = np.ones((16, 16), np.float16), np.ones((8, 16), np.float16)
    with pytest.raises(KernelError, match="never written"):
        imitation_device().run(product("mma_half", False, wait), [a, b])


WARP = one_kernel(
    "const int* x, int* y",
    """
    int64* s = reinterpret_cast<int64*>(shared_memory());
    if (t < 4) s[t] = 0;
    sync_warp();
    atomic_add(s, int64(x[t])), atomic_min(s + 1, int64(x[t])), atomic_max(s + 2, int64(x[t]));
    const bool first = atomic_replace(s + 3, int64(0), int64(7)) == 0;
    memory_fence();
    sync_warp();
    y[t] = s[t % 4];
    y[32 + t] = shuffle_from(x[t], 3 * t);
    y[64 + t] = count_bits(lanes_with_same(x[t]));
    y[96 + t] = leading_zeros(lanes_voting(t < 20 && x[t] > 0)) + 100 * count_bits(lanes_voting(first));""",
    output(4, 32, dtype=INT32),
    shared=32,
)


def test_votes_shuffles_and_atomics(kernel_device):
    x = np.random.default_rng(0).integers(-5, 6, 32, dtype=np.int32)
    totals, shuffled, equals, votes = run(kernel_device, WARP, x)
    assert totals[:4].tolist() == [x.sum(), x.min(), x.max(), 7]
    np.testing.assert_array_equal(shuffled, x[3 * np.arange(32) % 32])
    np.testing.assert_array_equal(equals, (x == x[:, None]).sum(1))
    assert set(votes) == {100 + 31 - np.flatnonzero(x[:20] > 0)[-1]}


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_they_compile_for_old_and_new_gpus(capability):
    try:
        compiler = Nvrtc()
    except DeviceError as error:
        pytest.skip(str(error))
    plans = [WARP, *(product(mma, transposed) for mma, _, transposed in PRODUCTS)]
    cubins = compile_kernels((plan.steps[0].source for plan in plans), capability, compiler, KernelCache())
    assert [cubin[:4] for cubin in cubins.values()] == [b"\x7fELF"] * len(plans)
