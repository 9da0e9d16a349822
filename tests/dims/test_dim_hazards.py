"""Two faults that SymPy has brought to other compilers: wrong remainders, and work that explodes."""

import functools
import itertools
import sys

import pytest
import sympy

from dimfuse.shapes import dims

n = dims.symbol("n")


@pytest.mark.parametrize("size", [n, dims.signed_symbol("n")], ids=["size", "signed"])
def test_hazard_18_a_remainder_of_a_scaled_remainder(size):
    index = dims.Mod(6 * dims.Mod(size, 5), 16)
    assert dims.evaluate(index, {size: 7}) == 12  # With its own Mod, SymPy 1.14 gives 8.
    assert index.subs(size, 7) == 12
    assert sympy.lambdify(size, index)(7) == 12
    assert (6 * dims.mod(size, 5) % 16).subs(size, 7) == 12


def test_hazard_18_at_other_numbers():
    for scale, inner, outer in itertools.product([-2, 2, 3, 6], [2, 5, 6, 8], [-4, 4, 6, 16]):
        index = dims.mod(dims.mul(scale, dims.mod(n, inner)), outer)
        assert [index.subs(n, k) for k in range(9)] == [scale * (k % inner) % outer for k in range(9)]


def work(program, count):
    """The Python calls that a program makes on so many sizes. They are new, so no cache has seen them."""
    sizes = [sympy.Dummy(f"n{k}", integer=True, nonnegative=True) for k in range(count)]
    calls = 0

    def tally(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    previous = sys.getprofile()
    sys.setprofile(tally)
    try:
        program(sizes)
    finally:
        sys.setprofile(previous)
    return calls


def reshape_and_reduce(facts, rows):
    """What ``[rows, 4*n]`` reshaped to ``[-1, 2*n]``, then averaged over its rows, asks of the algebra."""
    elements, width = dims.mul(rows, 4, n), dims.mul(2, n)
    facts.assume(dims.ne(width, 0))
    inferred = facts.simplify(dims.floordiv(elements, width))
    assert inferred == facts.simplify(dims.mul(2, rows))
    assert facts.proves(dims.eq(dims.mul(inferred, width), elements)) is True
    facts.assume(dims.ge(inferred, 1))
    assert facts.bounds(inferred)[0] >= 1


def concat(sizes):
    reshape_and_reduce(dims.Facts(), dims.add(*sizes))


def concat_of_equal_axes(sizes):
    facts = dims.Facts()
    for size in sizes[1:]:
        facts.assume(dims.eq(sizes[0], size))
    reshape_and_reduce(facts, dims.add(*sizes))


def maximum(sizes):
    reshape_and_reduce(dims.Facts(), dims.maximum(*sizes))


def broadcast(sizes):
    reshape_and_reduce(dims.Facts(), dims.broadcast(*sizes))


def broadcast_in_pairs(sizes):
    facts = dims.Facts()

    def pair(a, b):
        facts.assume(dims.any_of(dims.eq(a, b), dims.eq(a, 1), dims.eq(b, 1)))
        return facts.simplify(dims.broadcast(a, b))

    reshape_and_reduce(facts, functools.reduce(pair, sizes))


@pytest.mark.parametrize("program", [concat, concat_of_equal_axes, maximum, broadcast])
def test_hazard_19_work_is_linear_in_the_number_of_sizes(program):
    work(program, 8)  # What happens once in a process would flatter the ratio.
    assert work(program, 100) < 5 * work(program, 25)  # Linear is 4, and quadratic is 16.


def test_hazard_19_a_chain_of_broadcasts_stays_near_linear():
    """Step k makes a formula of k sizes, so a small quadratic term is unavoidable."""
    work(broadcast_in_pairs, 8)
    assert work(broadcast_in_pairs, 100) < 7 * work(broadcast_in_pairs, 25)
