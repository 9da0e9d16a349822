"""Complex numbers, against NumPy in complex128."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse import jit, ops
from support.kernels import limited, placed

TYPES = pytest.mark.parametrize("dtype", [np.complex64, np.complex128], ids=lambda dtype: dtype.__name__)
EXTENDED = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="long double is only a double here")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")


def normal(shape, dtype=np.complex64, seed=0, skip=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return placed(np.asarray(real + 1j * imaginary).astype(dtype), skip)


def grid(parts, dtype):
    """Every pair of `parts` and their negatives."""
    signed = [*parts, *(-part for part in parts)]
    return np.array(list(itertools.starmap(complex, itertools.product(signed, signed))), dtype)


def exactly(function, *arrays):
    return function(*(x.astype(np.complex128) if np.iscomplexobj(x) else x for x in arrays))


def assert_near(got, want, ulps=8, floor=0.0):
    """Within `ulps` of the magnitude. Parts that are not finite are the same."""
    assert got.shape == want.shape
    if got.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want)
        return
    limits, want = np.finfo(got.dtype), want.astype(got.dtype)
    size = np.maximum(*(abs(np.nan_to_num(part, posinf=0, neginf=0)) for part in (want.real, want.imag)))
    allowed = ulps * (limits.eps * np.maximum(size, floor) + limits.smallest_subnormal)
    for ours, theirs in (got.real, want.real), (got.imag, want.imag):
        agrees = (ours == theirs) | np.isnan(ours) & np.isnan(theirs) | (abs(ours - theirs) <= allowed)
        assert agrees.all(), (
            f"at {np.argwhere(~agrees)[:4].tolist()}: {got[~agrees][:4]}, not {want[~agrees][:4]}"
        )


def check(function, device, *arrays, **tolerance):
    compiled = jit(function, device=device)
    results = zip(compiled(*arrays), function(*arrays), exactly(function, *arrays), strict=True)
    for got, typed, want in results:
        assert got.dtype == typed.dtype
        assert_near(got, np.asarray(want), **tolerance)
    return " ".join(kernel.schedule for kernel in compiled.explain(*arrays).kernels)


@TYPES
def test_functions_at_special_and_extreme_values(device, dtype):
    limits = np.finfo(dtype)
    edge = float(np.log(limits.max)) + 0.3
    parts = [0.0, float(limits.smallest_subnormal), 1e-20, 1e-4, 0.6, 0.8, 1.0, 1.5707964, 12.0, 30.0, edge]
    z = grid([*parts, 1e20, float(limits.max), np.inf, np.nan], dtype)

    def functions(z):
        return np.sqrt(z), np.log(z), np.exp(z), np.tanh(z), abs(z), np.angle(z), z.conj(), -z, z.real, z.imag

    got, want = jit(functions, device=device)(z), exactly(functions, z)
    # C leaves some signs open where a part of the argument is not finite.
    is_finite, is_number = np.isfinite(z), ~np.isnan(z) & ~np.isinf(z.imag)
    for ours, theirs in zip(got, want, strict=True):
        assert_near(ours[is_number], theirs[is_number])
        for part in np.real, np.imag:
            assert_near(abs(part(ours))[~is_number], abs(part(theirs))[~is_number])
            np.testing.assert_array_equal(
                np.signbit(part(ours))[is_finite], np.signbit(part(theirs))[is_finite]
            )


@EXTENDED
@TYPES
def test_division_neither_overflows_nor_underflows(kernel_device, dtype):
    limits = np.finfo(dtype)
    z = grid(
        [0.0, 3 * float(limits.smallest_subnormal), float(limits.tiny), 1.0, 0.9 * float(limits.max)], dtype
    )
    a, b = z[:, None], z[z != 0]
    got, want = (
        jit(np.divide, device=kernel_device)(a, b),
        a.astype(np.clongdouble) / b.astype(np.clongdouble),
    )
    fits = abs(want) < limits.max
    assert_near(got[fits], want[fits], ulps=4)


@TYPES
def test_powers_and_quotients_at_zero_and_on_the_cut(device, dtype):
    base = grid([0.0, 0.5, 2.0], dtype)[:, None]
    exponent = np.array([0, 1, 2, 5, 12, -1, -3, 0.5, -0.5, 2.5, 1j, 1 + 1j, -1 - 2j], dtype)
    check(lambda a, b: (a**b, a / b, ops.rsqrt(a), a**2, a**0.5, a**2.5), device, base, exponent, ulps=16)


def test_single_precision_powers_of_extreme_numbers(device):
    base = grid([1e-38, 1e-19, 1e-5, 0.97, 3e9, 1.7e19, 3e38], np.complex64)[:, None]
    exponent = np.complex64([2, 3, -2, -4, 7, 0.9, -0.5, 1 + 30j, 150])
    got, want = jit(np.power, device=device)(base, exponent), exactly(np.power, base, exponent)
    fits = abs(want) < np.finfo(np.float32).max
    assert_near(got[fits], want[fits], ulps=2)


def test_a_whole_power_stays_on_its_axis(device):
    got = jit(np.power, device=device)(np.complex64([1j, -2, 1 + 1j]), np.complex64([6, 5, -4]))
    assert got.tolist() == [-1, -32, -0.25]


@EXTENDED
@TYPES
def test_tanhshrink_does_not_cancel(device, dtype):
    z = grid([0.0, 1e-5, 0.01, 0.3, 0.7, 0.99, 1.2, 50.0], dtype)
    wide = z.astype(np.clongdouble)
    want = np.where(
        abs(z) < 0.02, wide**3 / 3 - wide**5 * 2 / 15 + wide**7 * 17 / 315 - wide**9 * 62 / 2835, 0
    )
    want = np.where(abs(z) < 0.02, want, wide - np.tanh(wide))
    assert_near(jit(ops.tanhshrink, device=device)(z), want, ulps=16)


def test_arithmetic_promotes_as_in_numpy(device):
    def mixed(z, x, n, step):
        return (
            *(
                z * z + x,
                x * 1j,
                n * 2j,
                (z - 1) / (x + 2j),
                step * 1j * z,
                np.square(z),
                np.reciprocal(z + 3),
            ),
            *(
                z == z.conj(),
                z != 0,
                np.where(x > 0, z, 1 - 1j),
                np.full_like(z, 2 + 3j),
                ops.complex(x, x[0]),
            ),
            *(z.astype(np.complex128), z.astype(np.float16), z.astype(np.int32), z.astype(bool), np.isnan(z)),
            *(n.astype(np.complex64), z + z.shape[0], np.nan_to_num(z), np.isclose(z, z.conj()), np.angle(x)),
        )

    z = normal((5, 7))
    z[0, :3] = 0, 2, 1j
    check(mixed, device, z, normal((7,), seed=1).real.copy(), np.arange(7, dtype=np.int8), 0.25, floor=1)


def test_a_complex_scalar_is_an_input(device):
    compiled, z = jit(lambda z, w: z * w, device=device), normal((9,))
    for w in np.complex64(1 + 2j), np.complex64(3j), 2 - 1j:
        assert_near(compiled(z, w), exactly(np.multiply, z, np.complex64(w)))


@TYPES
def test_views_gathers_and_updates(device, dtype):
    def moved(z, index):
        updated = z.copy()
        np.add.at(updated, index, z[:4])
        return z.T.copy(), z[index, ::-2], np.concatenate([z, z.real[:, 1:]], 1), np.pad(z, 1), updated

    check(moved, device, normal((40, 37), dtype, skip=1), np.array([3, -1, 3, 0]), floor=1)


@TYPES
@pytest.mark.parametrize(
    ("shape", "axis", "words"), [((9, 33), 1, "rows"), ((2, 9001), 1, "rows"), ((700, 10), 0, "columns")]
)
def test_reductions(kernel_device, dtype, shape, axis, words):
    def reduced(z):
        turns = z / abs(z)
        return z.sum(axis), z - z.mean(axis, keepdims=True), z.var(axis), abs(z).max(axis), turns.prod(axis)

    device, z = limited(kernel_device, multiprocessors=8), normal(shape, dtype, skip=1)
    assert words in check(reduced, device, z, ulps=8 + shape[axis] ** 0.5 * 4, floor=1)


@TYPES
def test_scans_and_products(device, dtype):
    def totals(a, b):
        return a.cumsum(1), b.cumprod(0), a @ b, np.vdot(a, a), np.linalg.norm(a), ops.reduce_as(a, a[0])

    check(totals, device, normal((6, 19), dtype), normal((19, 4), dtype, seed=1), ulps=32, floor=1)


@settings(max_examples=15)
@given(st.integers(0, 5), st.integers(0, 40), st.integers(0, 1))
def test_every_size_and_address(kernel_device, rows, columns, skip):
    a, b = normal((rows, columns), skip=skip), normal((columns,), seed=1)
    check(lambda a, b: (a * b + 1j,), kernel_device, a, b, floor=1)


@pytest.mark.parametrize("function", [np.sort, np.max, np.sin, ops.softmax, lambda z: z < z, np.argmax])
def test_what_needs_an_order_or_has_no_kernel_is_refused(function):
    with pytest.raises(dimfuse.UnsupportedError, match="complex64"):
        jit(function, device="cpu")(normal((3,)))


def test_real_kernels_leave_the_header_out():
    assert "Complex" not in jit(np.exp).cuda_source(np.ones(3))


def test_gradients_are_those_of_torch():
    torch = pytest.importorskip("torch")

    def loss(z, x, xp, make):
        w = xp.exp(z) * make(x, x * x) / (z.conj() + 3) + xp.tanh(z) + xp.log(z) * xp.sqrt(z) + z**z
        return (abs(w) + xp.angle(w) + w.imag * x).sum() + (w @ w.T).mean().real + w.prod().imag

    z, x = normal((2, 3), np.complex128), np.array([0.3, -1.0, 0.7])
    got = jit(dimfuse.grad(lambda z, x: loss(z, x, np, ops.complex), (0, 1)), device="cpu")(z, x)
    leaves = [torch.tensor(array, requires_grad=True) for array in (z, x)]
    for ours, theirs in zip(
        got, torch.autograd.grad(loss(*leaves, torch, torch.complex), leaves), strict=True
    ):
        np.testing.assert_allclose(ours, theirs.resolve_conj(), rtol=1e-11)


@pytest.mark.gpu
@TYPES
def test_arrays_on_the_gpu(dtype):
    torch, cupy, z = pytest.importorskip("torch"), pytest.importorskip("cupy"), normal((33, 65), dtype)
    compiled = jit(lambda z, w: z.T * w, device="cuda")
    for array in torch.tensor(z).cuda(), cupy.asarray(z):
        got = compiled(array, dtype(2j))
        assert type(got) is type(array)
        assert_near(cupy.asarray(got).get(), z.T * 2j)
