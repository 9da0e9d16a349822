"""Every elementwise op and cast, on every pair of edge values of every type, against its NumPy evaluation."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

from dimfuse import jit, ops
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dtypes import BFLOAT16, BOOL, FLOAT16, FLOATS, HALVES, INTEGERS, ORDERED
from dimfuse.shapes.errors import ShapeError
from dimfuse.shapes.registry import op_named, op_names
from dimfuse.shapes.tensor import TensorType

TYPES = sorted(ORDERED, key=str)
BINARY = {
    *(
        "add",
        "sub",
        "mul",
        "div",
        "pow",
        "atan2",
        "floordiv",
        "mod",
        "truncdiv",
        "fmod",
        "maximum",
        "minimum",
    ),
    *("and", "or", "xor", "shift_left", "shift_right", "eq", "ne", "lt", "le", "gt", "ge"),
}
UNARY = {op for op in op_names() if op_named(op).elementwise} - BINARY - {"cast", "narrow", "where", "gelu"}
UNARY -= {"complex", "real", "imag", "angle", "conj"}  # See test_complex.py.
UNARY -= {"philox"}  # See tests/randoms.
CORRECTLY_ROUNDED = {
    *("add", "sub", "mul", "sqrt", "neg", "abs", "sign", "floor", "ceil", "trunc", "round", "where"),
    *("floordiv", "mod", "truncdiv", "fmod", "maximum", "minimum", "cast"),
}
EITHER_ZERO = {"maximum", "minimum"}  # Of 0 and -0, NumPy's choice depends on the processor.


def edge_values(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = 0, 1, 2, 3, 7, -1, -2, -9, 100, limits.bits - 1, limits.bits, 2049, 2**24 + 1, 2**53 + 1
        values += limits.min, limits.min + 1, limits.max - 1, limits.max
        return np.array([value for value in values if limits.min <= value <= limits.max], dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        1e-3,
        0.06,
        0.1,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        9.75,
        88,
        1000,
    ]
    sizes = np.array([*sizes, limits.max, np.inf], np.float64)
    return np.array([*sizes, *-sizes, np.nan]).astype(dtype)


def compare(device, arrays, add_results):
    """`add_results(builder, *inputs)` maps ``(op, ...)`` to a value. All of them go into one kernel."""
    builder = GraphBuilder()
    inputs = [builder.input(f"x{k}", TensorType(x.dtype, (dims.symbol("n"),))) for k, x in enumerate(arrays)]
    results = add_results(builder, *inputs)
    graph = builder.finish(list(results.values()))
    ours, theirs = (Dispatcher(lambda _: graph, where)(arrays)[1] for where in (device, "cpu"))
    faults = []
    for label, got, want in zip(results, ours, theirs, strict=True):
        assert got.dtype == want.dtype
        wrong = np.flatnonzero(~same(label[0], got, want))
        faults += [f"{label} of {[x[k] for x in arrays]} is {got[k]}, not {want[k]}" for k in wrong[:3]]
    assert not faults, "\n".join(faults)


def same(op, got, want):
    if want.dtype not in FLOATS:
        return got == want
    limits = ml_dtypes.finfo(want.dtype)
    ulps = 0 if op in CORRECTLY_ROUNDED else 1 if want.dtype in HALVES else 6
    # Results that are rounded to half precision may flush float32's subnormals to zero.
    floor = max(float(limits.smallest_subnormal), 2.0**-126 if want.dtype in HALVES else 0)
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        close = np.isclose(got, want, rtol=ulps * float(limits.eps), atol=ulps * floor, equal_nan=True)
    return close & ((np.signbit(got) == np.signbit(want)) | np.isnan(want) | (op in EITHER_ZERO))


def accepted(builder, op, *operands):
    try:
        return [builder.add(op, *operands)]
    except ShapeError:
        return []


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_ops(kernel_device, dtype):
    def every_op(builder, a, b):
        uses = [*((op, a) for op in sorted(UNARY)), *((op, a, b) for op in sorted(BINARY))]
        found = {(op,): value for op, *operands in uses for value in accepted(builder, op, *operands)}
        assert len(found) >= (49 if dtype in FLOATS else 24 if dtype in INTEGERS else 12)
        return found | {("where",): builder.add("where", found["lt",], b, a)}

    pairs = np.array(list(itertools.product(edge_values(dtype), repeat=2)), dtype)
    compare(kernel_device, list(pairs.T.copy()), every_op)


@pytest.mark.parametrize("dtype", sorted(FLOATS, key=str), ids=str)
def test_gelu(kernel_device, dtype):
    """Its NumPy evaluation cancels for negative x, so both are measured against forms that do not."""

    def both(x):
        return ops.gelu(x), ops.gelu(x, approximate=True)

    x = np.linspace(-8, 8, 4001).astype(dtype)
    wide = x.astype(np.float64)
    slope = math.sqrt(8 / math.pi) * (1 + 0.044715 * wide**2)
    exact = wide * np.vectorize(math.erfc)(-wide / math.sqrt(2)) / 2, wide / (1 + np.exp(-wide * slope))
    compiled, relative = jit(both, device=kernel_device), 1e-13 if dtype == np.float64 else 1e-5
    for ours, theirs, want in zip(compiled(x), both(x), exact, strict=True):
        for side in wide < -2, abs(wide) <= 2, wide > 2:
            errors = [np.abs(result.astype(np.float64) - want)[side].max() for result in (ours, theirs)]
            assert errors[0] <= max(2 * errors[1], relative * np.abs(want[side]).max())
    special = np.array([0, -0.0, np.inf, -np.inf, np.nan, 60000, -60000], dtype)
    np.testing.assert_array_equal(np.float64(compiled(special)), np.float64(both(special)))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_constants_and_constant_powers(kernel_device, dtype):
    def with_constants(builder, x):
        flag, found = builder.add("eq", x, x), {}
        for k, value in enumerate(edge_values(dtype)):
            found["where", k] = builder.add("where", flag, builder.constant(value), x)
        for exponent in (-1, 0, 1, 2, 3, 4, 0.5) if dtype in FLOATS else (0, 1, 2, 3, 4):
            for value in accepted(builder, "pow", x, builder.constant(exponent, dtype)):
                found["pow", exponent] = value
        return found

    compare(kernel_device, [edge_values(dtype)], with_constants)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_casts(kernel_device, dtype):
    """A float beyond an integer type's range has no defined result, so integers are made from small ones."""

    def every_cast(builder, edges, small, positive):
        def source(target):
            if dtype not in FLOATS or target not in INTEGERS:
                return edges
            return small if target.kind == "i" else positive

        return {("cast", target): builder.add("cast", source(target), dtype=target) for target in TYPES}

    edges = edge_values(dtype)
    if dtype.name in ("float32", "float64"):
        ties = [1 + 2.0**-bits + nudge for bits in (8, 11, 24) for nudge in (0, 2.0**-23, -(2.0**-23))]
        edges = np.append(edges, np.array([*ties, 65519, 65520], dtype))
    small = np.resize([0.0, -0.0, 0.99, -0.99, 1.5, -1.5, 2.5, 127, -128], edges.size)
    small = small.astype(dtype if dtype in FLOATS else np.int64)
    compare(kernel_device, [edges, small, abs(small)], every_cast)


@pytest.mark.parametrize(("dtype", "bits"), [(FLOAT16, 10), (BFLOAT16, 7)], ids=str)
def test_float64_is_rounded_to_half_precision_once(kernel_device, dtype, bits):
    step, nudge = 2.0**-bits, 2.0**-40
    x = np.array([1 + step / 2 + nudge, 1 + step / 2, 1 + 3 * step / 2 - nudge, 1e300, 1e-300])
    want = np.array([1 + step, 1, 1 + step, np.inf, 0])
    got = jit(lambda x: x.astype(dtype), device=kernel_device)(np.append(x, -x))
    np.testing.assert_array_equal(got.astype(np.float64), np.append(want, -want))
