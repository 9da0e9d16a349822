"""The op `attention`, on each device and by each schedule, against NumPy in float64."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16, finfo

from dimfuse import InputError, jit
from dimfuse.lowering.attention import schedule
from dimfuse.shapes.ops import attention
from dimfuse.shapes.ops.attention import Zeros
from support.attention import assert_attends, exact, normal, traced
from support.kernels import Planned, dense, limited

AMPERE = {"capability": (8, 6), "shared_bytes_per_block": 99 * 1024}
TURING = {"capability": (7, 5), "shared_bytes_per_block": 64 * 1024}


def check(device, *arrays, **options):
    """The schedules that ran."""
    function = jit(functools.partial(traced, **options), device=device)
    assert_attends(function(*arrays), *exact(*arrays, **options))
    return [kernel.schedule for kernel in function.explain(*arrays).kernels]


def operands(dtype, rows, keys, depth, width=None, heads=(2, 2), skip=0):
    shapes = (heads[0], rows, depth), (heads[1], keys, depth), (heads[1], keys, width or depth)
    return [normal(*shape, dtype=dtype, seed=k, skip=skip) for k, shape in enumerate(shapes)]


SCHEDULES = {
    "in warp groups, 64 rows": ({"cache_bytes": 2**18}, operands(np.float16, 70, 150, 64, heads=(3, 3))),
    "in warp groups, 128 rows": ({"multiprocessors": 1}, operands(bfloat16, 50, 150, 80, 136, (3, 1))),
    "in warp groups, unaligned": ({}, operands(bfloat16, 9, 70, 24, skip=1)),
    "on tensor cores, 64 rows by 64": (AMPERE, operands(bfloat16, 70, 150, 96, 24)),
    "on tensor cores, 64 rows by 32": (TURING, operands(np.float16, 20, 70, 160, 64)),
    "on tensor cores, 64 rows": ({}, operands(np.float32, 70, 70, 20)),
    "on tensor cores, unaligned": ({}, operands(np.float32, 20, 70, 71, 3)),
    "from global memory, 64": ({}, operands(np.float64, 70, 70, 5, 67)),
    "from global memory": (TURING, operands(bfloat16, 3, 40, 9, 3)),
    "over a part of the keys": ({}, operands(bfloat16, 1, 800, 32, heads=(8, 2))),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_each_schedule(kernel_device, name):
    limits, arrays = SCHEDULES[name]
    latest = arrays[1].shape[1] - arrays[0].shape[1]
    assert name in check(limited(kernel_device, **limits), *arrays, latest=latest)[0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_any_sizes_and_any_band_from_one_trace(device, dtype):
    def banded(q, k, v, before, after):
        return traced(
            q, k, v, earliest=before.shape[0] - 200, latest=after.shape[0] - 100, zeros=Zeros.HIDDEN
        )

    function = jit(banded, device=device)

    @settings(max_examples=12 if device != "cuda" else 150)
    @given(st.integers(2, 80), st.integers(2, 700), st.integers(-198, 50), st.integers(-98, 700))
    def agrees(rows, keys, earliest, latest):
        arrays = operands(dtype, rows, keys, 16, heads=(2, 1))
        got = function(*arrays, np.empty(earliest + 200), np.empty(latest + 100))
        assert_attends(got, *exact(*arrays, earliest=earliest, latest=latest, zeros=Zeros.HIDDEN))

    agrees()


@pytest.mark.parametrize(
    ("dtype", "keys", "zeros"),
    [(np.float32, 70, Zeros.NONE), (bfloat16, 70, Zeros.HIDDEN), (np.float32, 600, Zeros.UNDEFINED)],
)
def test_rows_that_are_hidden_or_undefined(device, dtype, keys, zeros):
    mask = np.zeros((8, keys), dtype)
    mask[0], mask[1], mask[2, :-1], mask[3, 1:] = -np.inf, finfo(dtype).min, -np.inf, finfo(dtype).min
    mask[4, -1], mask[5, 0], mask[6, 65] = np.nan, np.inf, finfo(dtype).max
    check(device, *operands(dtype, 8, keys, 16), mask, zeros=zeros)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_mask_hides_no_nan_but_the_band_hides_that_of_a_key(device, dtype):
    q, k, v = operands(dtype, 8, 70, 16)
    mask = np.arange(70) < 60
    k[0, 65, 0], v[1, 65, 1], v[1, 3, 2], v[1, 66, 3] = np.nan, np.nan, np.inf, finfo(dtype).max
    check(device, q, k, v, mask)
    k[0, 5, 0] = np.nan
    check(device, q, k, np.ones_like(v), latest=0)


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_huge_scores_pick_one_key(device, dtype):
    q, k, v = operands(dtype, 8, 70, 16)
    check(device, (q * 2.0**40).astype(dtype), k, v, scale=0.3)


def test_a_soft_cap_and_a_negative_scale(device):
    check(device, *operands(np.float16, 8, 70, 16), scale=-2.0, cap=5.0)


def test_a_long_sum_does_not_drift(device):
    q, k, v = operands(np.float32, 2, 20000 if device == "cuda" else 2000, 8, heads=(1, 1))
    check(device if device == "cpu" else limited(device, multiprocessors=0), q / 8, k, np.abs(v))


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_a_survey_of_the_mask_changes_no_result(kernel_device, monkeypatch, dtype):
    monkeypatch.setattr(schedule, "_LEAST_SURVEYED", 16)
    monkeypatch.setattr(schedule, "_THREADS", schedule._THREADS | {schedule.Stage.BOUND: 32})
    device, (q, k, v) = limited(kernel_device, multiprocessors=1), operands(dtype, 40, 260, 16, heads=(4, 1))
    ahead = np.arange(260) - 5 * np.arange(40)[:, None]
    window = (ahead > -20) & (ahead <= 0)
    for hidden in -np.inf, finfo(dtype).min, -300:
        mask = np.where(window, 0, hidden).astype(dtype)
        assert "keys that were found" in check(device, q, k, v, mask)[2]
    check(device, np.rint(q) * dtype(128), np.rint(k), v, mask)  # Exact products that outweigh the mask.
    mask = np.where(window, 0, finfo(dtype).min).astype(dtype)
    mask[1], mask[20, -1] = finfo(dtype).min, np.nan
    check(device, q, k, v, mask)
    for poisoned in v, k:
        poisoned[0, -1, 3] = np.nan
        check(device, q, k, v, mask)


@pytest.mark.parametrize("empty", ["rows", "keys", "depth"])
def test_empty_axes(device, empty):
    q, k, v = operands(np.float32, **{"rows": 3, "keys": 4, "depth": 5, empty: 0}, width=2)
    got = jit(functools.partial(traced, scale=1.0), device=device)(q, k, v)
    want = np.zeros((2, q.shape[1], 2)) + (v.mean(1, keepdims=True) if empty == "depth" else 0)
    np.testing.assert_allclose(got, want, atol=1e-6)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3, 4), (2, 5, 6), (2, 5, 4)], "widths of the queries and the keys"),
        ([(2, 3, 4), (2, 5, 4), (2, 6, 4)], "numbers of keys and of values"),
        ([(2, 3, 4), (2, 5, 4), (2, 5, 4), (5, 3)], "must broadcast"),
    ],
)
def test_operands_that_do_not_fit_are_refused(shapes, message):
    with pytest.raises(InputError, match=message):
        jit(traced, device="cpu")(*(normal(*shape) for shape in shapes))


def test_numpy_takes_the_queries_in_blocks(monkeypatch):
    monkeypatch.setattr(attention, "_SCORES_AT_ONCE", 100)
    check("cpu", *operands(np.float32, 11, 13, 4), normal(11, 13), earliest=-4, latest=2)


def test_heads_are_read_in_place_and_stored_for_their_reader(kernel_device):
    def heads(packed):
        return [packed[:, :, part].transpose(0, 2, 1, 3) for part in np.s_[:4, 4:6, 6:8]]

    def layer(packed):
        return traced(*heads(packed)).transpose(0, 2, 1, 3).reshape(*packed.shape[:2], -1)

    packed, function = normal(2, 9, 8, 16, dtype=np.float16), jit(layer, device=kernel_device)
    assert_attends(
        function(packed), *(x.transpose(0, 2, 1, 3).reshape(2, 9, -1) for x in exact(*heads(packed)))
    )
    (kernel,) = function.explain(packed).kernels
    assert "; 4 blocks" in kernel.schedule  # One for each key head.


def test_long_sequences_need_no_scratch_and_huge_ones_get_wide_indices():
    planned = Planned(traced, *[dense(2, 3, 8, dtype=np.float16)] * 3)
    (kernel,) = planned.explain(*[dense(16, 2**17, 64, dtype=np.float16)] * 3).kernels
    assert "64-bit" not in kernel.schedule
    (kernel,) = planned.explain(*[dense(2**8, 2**17, 64, dtype=np.float16)] * 3).kernels
    assert "64-bit" in kernel.schedule


@pytest.mark.gpu
def test_rows_beyond_two_to_the_31():
    torch = pytest.importorskip("torch")
    packed = torch.empty((3, 2**15 + 8, 2**15), dtype=torch.float16, device="cuda")
    q, k, v = (packed[:, -200:, 64 * n : 64 * (n + 1)].normal_() for n in range(3))
    got = jit(traced, device="cuda")(q, k, v)
    assert_attends(got.cpu().numpy(), *exact(*(x.cpu().numpy() for x in (q, k, v))))
