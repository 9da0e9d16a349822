"""The rewrites of indices, against plain integers at every point and at sizes other than the example's."""

import itertools

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dimfuse.lowering.case import Case
from dimfuse.lowering.indexing import Indexing, axes_of, linearize
from dimfuse.lowering.ir import Axis, Branch, Index, Position, Quotient
from dimfuse.lowering.schedules.launch import division_constants
from dimfuse.shapes import dims

M, N = dims.symbol("m"), dims.symbol("n")
POSITIVE = [*map(dims.as_dim, (1, 2, 3, 4, 6)), M, N, dims.mul(2, M), dims.mul(M, N), dims.add(N, 1)]
factors = st.sampled_from(POSITIVE)
small_factors = st.sampled_from([*map(dims.as_dim, (1, 2, 3)), M, N, dims.add(N, 1)])
sizes = st.fixed_dictionaries({M: st.integers(1, 4), N: st.integers(1, 4)})


def indexing_at(example):
    case = Case(example)
    case.facts.assume(dims.all_of(dims.ge(M, 1), dims.ge(N, 1)))
    return Indexing(case)


def value(term, point, at):
    """As a kernel computes it: only one side of a branch, and no division of a negative number."""
    match term:
        case Axis():
            return point[term]
        case Index():
            parts = (
                dims.evaluate(factor, at) * value(variable, point, at) for variable, factor in term.terms
            )
            return sum(parts) + dims.evaluate(term.constant, at)
        case Quotient():
            numerator = value(term.numerator, point, at)
            assert numerator >= 0
            return numerator // dims.evaluate(term.divisor, at)
        case Position():
            return value(term.index, point, at)
        case Branch():
            return value(term.below if value(term.test, point, at) < 0 else term.otherwise, point, at)


def points(axes, at):
    """In row-major order."""
    ranges = (range(dims.evaluate(axis.size, at)) for axis in axes)
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*ranges)]


@st.composite
def indices(draw, axes, depth=1):
    """Never negative, though it may have terms that are."""
    parts = [(Index.of(constant=dims.ONE), draw(st.just(dims.ZERO) | factors))]
    for axis in axes:
        backwards = Index.of([(axis, dims.as_dim(-1))], dims.sub(axis.size, 1))
        parts.append((draw(st.sampled_from([Index.at(axis), backwards, Index.of()])), draw(factors)))
    if depth and draw(st.booleans()):
        parts.append((Index.at(Quotient(draw(indices(axes, depth - 1)), draw(factors))), draw(factors)))
    return Index.combination(parts)


spaces = st.lists(small_factors, min_size=1, max_size=3).map(axes_of)


@settings(max_examples=300)
@given(st.data(), spaces, factors, sizes, sizes)
def test_divide(data, axes, divisor, example, at):
    index = data.draw(indices(axes))
    quotient = indexing_at(example).divide(index, divisor)
    for point in points(axes, at):
        assert value(quotient, point, at) == value(index, point, at) // dims.evaluate(divisor, at)


@given(st.data(), spaces, sizes, sizes)
def test_bounds(data, axes, example, at):
    index = Index.combination([(data.draw(indices(axes)), dims.as_dim(sign)) for sign in (1, -1)])
    bounds = indexing_at(example).bounds(index)
    assume(bounds)
    low, high = (dims.evaluate(bound, at) for bound in bounds)
    assert all(low <= value(index, point, at) <= high for point in points(axes, at))


@st.composite
def shapes_of_one_size(draw):
    parts = draw(st.lists(small_factors, min_size=1, max_size=4))

    def shape():
        groups = [[] for _ in range(draw(st.integers(1, 3)))]
        for part in parts:
            groups[draw(st.integers(0, len(groups) - 1))].append(part)
        return [dims.mul(*group) for group in groups]

    return axes_of(shape()), axes_of(shape())


@given(shapes_of_one_size(), sizes, sizes)
def test_reshape(shapes, example, at):
    old, new = shapes
    mapping = indexing_at(example).reshape(old, new)
    for before, after in zip(points(old, at), points(new, at), strict=True):
        assert {axis: value(index, after, at) for axis, index in mapping.items()} == before


@given(shapes_of_one_size(), sizes)
def test_reshape_of_a_contiguous_tensor_needs_no_division(shapes, example):
    (old, new), indexing = shapes, indexing_at(example)
    assert indexing.substitute([linearize(old)], indexing.reshape(old, new)) == [linearize(new)]


@settings(max_examples=200)
@given(st.data(), shapes_of_one_size(), factors, sizes, sizes)
def test_substitute(data, shapes, threshold, example, at):
    (old, new), indexing = shapes, indexing_at(example)
    test, below, otherwise = (data.draw(indices(old)) for _ in range(3))
    term = Branch(
        np.dtype("int64"), test.plus(dims.neg(threshold)), Position.of(below), Position.of(otherwise)
    )
    mapping = indexing.reshape(old, data.draw(st.permutations(new)))
    (moved,) = indexing.substitute([term], mapping)
    for point in points(new, at):
        source = {axis: value(index, point, at) for axis, index in mapping.items()}
        assert value(moved, point, at) == value(term, source, at)


@settings(max_examples=500)
@given(st.data(), st.sampled_from([32, 64]))
def test_division_constants(data, bits):
    """Kernels divide numbers below half the range of the index type."""
    most = 2 ** (bits - 1) - 1
    near_a_power = st.builds(lambda k, d: 2**k + d, st.integers(1, bits - 2), st.integers(-1, 1))
    divisor = data.draw(st.integers(1, most) | near_a_power)
    multiplier, shift = division_constants(divisor, wide=bits == 64)
    assert 0 <= multiplier < 2**bits
    assert shift < bits
    multiple = most // divisor * divisor
    for n in 0, divisor - 1, divisor, multiple - 1, multiple, most, data.draw(st.integers(0, most)):
        assert ((n * multiplier >> bits) + n) % 2**bits >> shift == n // divisor


def test_an_axis_made_from_an_integer_does_not_pass_it_on():
    (window,), (other,) = axes_of([7919]), axes_of([dims.as_dim(7919)])
    assert window is other and other.size.is_Integer
