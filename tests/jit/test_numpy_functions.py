"""Each traced function against NumPy. One jitted function serves all the examples, so traces are reused."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse import ops
from dimfuse.shapes.dtypes import BFLOAT16
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.from_numpy.ufuncs import FORMULAS
from support.programs import Program, arguments, assert_same


def updated(x, key, value):
    y = x.copy()
    y[key] = value
    return y


def in_place(x):
    y = x * 2
    y += 1
    y[:, 1:] *= x[:, :-1]
    np.maximum(y, 0, out=y)
    return y


PROGRAMS = {
    "operators": Program(
        lambda x, y: (x + y, x - y, x * y, x / y, x // y, x % y, -x, +x, abs(x)), "ab b", mixed=True
    ),
    "reflected": Program(lambda x: (2 + x, 2 - x, 2.5 * x, 3 / x, 7 // x, 7 % x, 2.0**x, x**2, True * x)),
    "bitwise": Program(
        lambda x, y: (x & y, x | 3, 1 ^ y, ~x, x << 1, 5 >> abs(x)), "ab a1", "ib", mixed=True
    ),
    "comparisons": Program(
        lambda x, y: (x < y, x <= 1, x == 300, x != -1, x < 0.5, x >= y), "ab 1b", "fib", True
    ),
    "unsigned": Program(lambda x, y: x.astype(np.int64) < y.astype(np.int64).astype(np.uint64), "a a", "i"),
    "sizes": Program(
        lambda x: (x * x.shape[0], x / (x.size + 1), x + x.shape[1] // 2 % 3, x < x.shape[0] * 99)
    ),
    "size floats": Program(
        lambda x: (x * x.shape[1] ** -0.5, x / np.sqrt(x.shape[1]), x + x.shape[0] / 2), "aB"
    ),
    "constants": Program(
        lambda x: (x + np.arange(3), np.float32(2) * x, np.ones((2, 1, 1), "f4") - x, x * [1, 2, 3]), "a3"
    ),
    "astype": Program(
        lambda x: (x.astype(bool), abs(x).astype(np.int16), x.astype(np.float16)), kinds="fihb"
    ),
    "where": Program(
        lambda c, x, y: (np.where(c, x, y), np.where(x, 1, 0.5), np.where(c, x, 0)), "a1:b ab b", mixed=True
    ),
    "select": Program(lambda x: np.select([x < 0, x > 2], [-x, x * 2], 1)),
    "clip": Program(
        lambda x, y: (x.clip(0, 2), np.clip(x, None, y), np.clip(x, -1000, 1.5), x.clip(min=-999)), "ab b"
    ),
    "round": Program(lambda x: (x.round(), np.round(x, 1), np.round(x * 9, -1))),
    "nan": Program(
        lambda x: (np.nan_to_num(x // 1 / (x // 2)), np.nansum(np.log(x), 0), np.nanmean(np.log(x), 1)),
        kinds="f",
    ),
    "close": Program(
        lambda x, y: (np.isclose(x, y, atol=1), np.isposinf(x / y), np.isneginf(x / y), np.sinc(x)), "ab ab"
    ),
    "sum": Program(
        lambda x: (x.sum(), x.sum(1), x.sum((2, 0), keepdims=True), x.sum(0, np.float64)), "abc", "fib"
    ),
    "masked sum": Program(lambda x: (x.sum(1, where=x > 0), x.prod(0, where=x > 0), x.prod(-1))),
    "extremes": Program(
        lambda x: (x.max(), x.min(-1), np.amax(x, 0, keepdims=True), np.ptp(x * 1, 1)), kinds="fib"
    ),
    "initial": Program(lambda x: (x.max(1, initial=1), x.min(initial=2))),
    "positions": Program(
        lambda x: (x.argmax(), x.argmin(0), x.argmax(-1, keepdims=True), x.argmin(keepdims=True)), kinds="fib"
    ),
    "any and all": Program(lambda x: (x.any(), x.all(0), np.count_nonzero(x, 1)), kinds="fib"),
    "moments": Program(
        lambda x: (x.mean(), x.mean(0), x.var(1), x.std(-1, ddof=1, keepdims=True)), kinds="fib"
    ),
    "average": Program(lambda x, w: (np.average(x, 1, abs(w) + 1), np.average(x)), "AB B"),
    "norm": Program(
        lambda x: [np.linalg.norm(x)] + [np.linalg.norm(x, p, 1) for p in (0, 1, 2, 3, np.inf)], "aB"
    ),
    "ufunc methods": Program(
        lambda x: (np.add.reduce(x), np.maximum.reduce(x, 1), np.subtract.outer(x, x[0])), "AB"
    ),
    "reshape": Program(
        lambda x: (x.reshape(-1), x.reshape(x.shape[0], -1), x.reshape(x.shape[::-1]), x.flatten()), "abc"
    ),
    "reshape by a factor": Program(lambda x: x.reshape(-1, 2, x.shape[1] // 2)),
    "new axes": Program(
        lambda x: (np.expand_dims(x, (0, -1)), x[:, None].squeeze(1), x.squeeze(), np.atleast_3d(x))
    ),
    "squeeze": Program(lambda x: x.squeeze(0)),
    "transposes": Program(
        lambda x: (x.T, x.mT, x.transpose(1, 2, 0), x.swapaxes(0, -1), np.moveaxis(x, 0, 2)), "abc"
    ),
    "broadcasts": Program(
        lambda x, y: (np.broadcast_to(x, (2, *y.shape)), *np.broadcast_arrays(x, y)), "a cb"
    ),
    "flips": Program(
        lambda x: (np.flip(x), np.flip(x, -1), np.flipud(x), np.fliplr(x), np.rot90(x), np.rot90(x, -1))
    ),
    "roll by nothing": Program(lambda x: (np.roll(x, (), 1), np.roll(x, 1, ()), np.roll(x, (1, 2), 1))),
    "roll": Program(lambda x: (np.roll(x, 2), np.roll(x, -5, 1), np.roll(x, (1, x.shape[1] // 2), (0, 1)))),
    "tile": Program(lambda x: (np.tile(x, 2), np.tile(x, (2, 1, 3)), np.tile(x, (x.shape[1], 1)))),
    "repeat": Program(lambda x: (x.repeat(2), x.repeat(x.shape[0], 0), x.repeat([2, 0, 1], 1)), "a3"),
    "pad": Program(
        lambda x: (np.pad(x, 1), np.pad(x, ((0, 2), (x.shape[0], 0)), constant_values=((1, 2), (3, 4))))
    ),
    "pad modes": Program(
        lambda x: [np.pad(x, (2, 5), mode) for mode in ("edge", "wrap", "reflect", "symmetric")], "AB"
    ),
    "concatenate": Program(
        lambda x, y: (np.concatenate([x, y, x], 1), np.append(x, y), np.hstack([x, y])), "ab ac", mixed=True
    ),
    "stacks": Program(
        lambda x, y: [f([x, y]) for f in (np.stack, np.vstack, np.dstack, np.column_stack)], "a b"
    ),
    "split": Program(lambda x: (np.split(x, 2, -1), np.hsplit(x, 2), np.vsplit(x, 1))),
    "uneven split": Program(lambda x: (np.array_split(x, 3), np.split(x, [1, -1, x.shape[0]], 1))),
    "diff": Program(lambda x: (np.diff(x), np.diff(x, 2, 0)), kinds="fib"),
    "like": Program(
        lambda x: (
            np.zeros_like(x),
            np.ones_like(x, bool),
            np.full_like(x, 2.5),
            np.full_like(x, x.size, shape=3),
        )
    ),
    "triangles": Program(
        lambda x: (np.tril(x), np.triu(x, 1), np.tril(x, x.shape[2] - x.shape[1])), "abc", "fib"
    ),
    "diagonals": Program(
        lambda x, v: (x.diagonal(1), np.diag(x, -1), x.trace(), np.diag(v, 1), np.diag(v, -2)), "ab c"
    ),
    "meshgrid": Program(lambda x, y: (np.meshgrid(x, y), np.meshgrid(x, y, x, indexing="ij")), "a b"),
    "integers": Program(lambda x: (x[0], x[:, -2], x[..., x.shape[1] // 2], x[-1, 0])),
    "sized slices": Program(
        lambda x: (x[: x.shape[1]], x[:, x.shape[0] - 3 :], x[-x.shape[1] :: 2], x[x.shape[1] :: -1])
    ),
    "index arrays": Program(
        lambda x, i, j: (x[i], x[:, j - 1], x[i[:, None], j], x[[0, -1]], x[0, j]), "ABc m<A n<B"
    ),
    "separated arrays": Program(
        lambda x, i: (x[i, :, i], x[0, :, i], x[:, i, None, 0], x[:, i, ..., i]), "AAA mn<A"
    ),
    "take": Program(
        lambda x, i: (
            np.take(x, i, 1),
            x.take(i),
            x.take(i * 3 - 2, 1, mode="wrap"),
            x.take(i * 3 - 2, mode="clip"),
        ),
        "AB mn<B",
    ),
    "take along": Program(
        lambda x, i: (np.take_along_axis(x, i, 1), np.take_along_axis(x, i[:1], -1)), "AB An<B"
    ),
    "table": Program(lambda i: ops.take(np.arange(14.0).reshape(7, 2), i), "mn<7"),
    "assignment": Program(
        lambda x: (updated(x, np.s_[1:, :2], 5), updated(x, np.s_[-1], x[0]), updated(x, x > 1, 0)), "Ab"
    ),
    "strided assignment": Program(
        lambda x: (updated(x, np.s_[..., 1::2], -x[:, 1::2]), updated(x, np.s_[::-2], 1))
    ),
    "in place": Program(in_place),
    "matmul": Program(
        lambda x, y, v: (x @ y, y.T @ v, v @ y, v @ v, np.vecdot(x, v), np.vdot(v, v)),
        "cab bd b",
        "fib",
        True,
    ),
    "dot": Program(
        lambda x, y: (x.dot(y), np.inner(x, x), np.outer(x, y), np.tensordot(x, y, (1, 1)), x.dot(2)),
        "ab cbd",
    ),
    "einsum": Program(
        lambda q, k: [
            np.einsum(s, q, k) for s in ("bid,bjd->bij", "...id,...jd", "bid,bjd->", "bid,cje->ij")
        ],
        "bid bjd",
        "fib",
    ),
    "einsum of one": Program(
        lambda x: [np.einsum(s, x) for s in ("iij", "iij->ji", "kji", "i...->...i")], "aab"
    ),
    "einsum of three": Program(lambda x, y, z: np.einsum("ab,bc,cd->da", x, y, z), "ab ec cd"),
    "creation": Program(
        lambda x: (
            ops.zeros(x.shape),
            ops.ones(x.size, "i4"),
            ops.full((2, x.shape[0]), x.shape[1]),
            ops.eye(*x.shape, 1),
        )
    ),
    "arange": Program(
        lambda x: (ops.arange(x.size), ops.arange(x.shape[0], 1, -2, dtype="f4"), ops.arange(*x.shape))
    ),
    "composites": Program(
        lambda x: (ops.softmax(x), ops.logsumexp(x, 0), ops.layer_norm(x, None), ops.gelu(x)), kinds="fhi"
    ),
}
ON_FLOATS = [ufunc for ufunc in FORMULAS if any(loop.startswith("d") for loop in ufunc.types)]
ON_KERNELS = ["size floats", "moments", "roll", "pad modes", "index arrays", "strided assignment", "einsum"]


def check(function, compiled, arrays):
    """Whether NumPy gave a result. Where it refuses, so must we."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            want = function(*arrays)
        except (ValueError, IndexError, TypeError, OverflowError):
            with pytest.raises((DimfuseError, ValueError, IndexError, TypeError, OverflowError)):
                compiled(*arrays)
            return False
    with warnings.catch_warnings(action="error", category=UserWarning):  # No size may be specialised.
        assert_same(compiled(*arrays), want)
    return True


def check_program(program, device, examples):
    compiled = dimfuse.jit(program.function, device=device)
    compared = []

    @settings(max_examples=examples)
    @given(arguments(program))
    def run(arrays):
        compared.append(check(program.function, compiled, arrays))

    run()
    assert any(compared)


@pytest.mark.parametrize("name", PROGRAMS)
def test_function(name):
    check_program(PROGRAMS[name], "cpu", 12)


@pytest.mark.parametrize("name", ON_KERNELS)
def test_function_as_kernels(name, kernel_device):
    check_program(PROGRAMS[name], kernel_device, 1)


@pytest.mark.parametrize("ufunc", FORMULAS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc(ufunc):
    def function(*operands):
        if ufunc in (np.power, np.reciprocal):  # NumPy leaves these to C for some integers.
            return ufunc(*operands[:-1], abs(operands[-1]) + 1)
        return ufunc(*operands)

    kinds = "fhib" if ufunc in ON_FLOATS else "ib"
    check_program(Program(function, " ".join(["ab", "b"][: ufunc.nin]), kinds, mixed=True), "cpu", 8)


@pytest.mark.parametrize("ufunc", ON_FLOATS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_on_special_values(ufunc):
    values = np.array([0, 1, -1, 0.5, -2.5, 1e200, math.inf, -math.inf, math.nan])
    check(ufunc, dimfuse.jit(ufunc, device="cpu"), [values, values[:, None]][: ufunc.nin])


bounds = st.none() | st.integers(-5, 5)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, -1, -3]))
entries = slices | st.integers(-2, 2) | st.sampled_from([None, ..., [0, -1], [[0], [1]]])


@settings(max_examples=120)
@given(
    st.lists(entries, max_size=4).map(tuple),
    st.lists(arguments(Program(None, "abc", "f")), min_size=2, max_size=2),
)
def test_any_key(key, calls):
    compiled = dimfuse.jit(lambda x: x[key], device="cpu")
    for (x,) in calls:
        if x.size or not any(isinstance(entry, list) for entry in key):  # NumPy may skip an index check.
            check(lambda x: x[key], compiled, [x])


@settings(max_examples=40)
@given(
    st.lists(slices | st.integers(-2, 2) | st.none(), max_size=2).map(tuple),
    arguments(Program(None, "ab ab", "f")),
)
def test_assignment_to_any_basic_key(key, arrays):
    def function(x, y):
        return updated(x, key, y[key])

    check(function, dimfuse.jit(function, device="cpu"), arrays)


@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, 10), (BFLOAT16, 7)])
def test_einsum_does_not_round_the_terms_of_a_sum(dtype, bits):
    step = 2.0**-bits
    x, y = np.array([1 + step, 1], dtype), np.array([1 - step, -1], dtype)
    total = dimfuse.jit(lambda x, y: np.einsum("a,a->", x, y), device="cpu")(x, y)
    assert (total.dtype, float(total)) == (dtype, -(step**2))


def test_roll_needs_a_shift_for_each_axis():
    with pytest.raises(ValueError, match="cannot pair 4 shifts with 2 axes"):
        dimfuse.jit(lambda x: np.roll(x, (1, 2, 3, 4), (0, 1)), device="cpu")(np.ones((2, 3)))
