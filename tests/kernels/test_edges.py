"""Drawn sizes at which a kernel is nearly another one, or its shared memory nearly full."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import ops
from support.kernels import Checked, sample

axes = st.integers(0, 1)


@settings(max_examples=12)
@given(shape=st.tuples(st.integers(3, 40), st.integers(3, 40)), reduced=axes, cut=axes, chained=st.booleans())
def test_reductions_whose_spaces_differ_in_one_axis(kernel_device, shape, reduced, cut, chained):
    part = (slice(None),) * cut + (slice(-1),)

    def function(x):
        top = x.max(reduced, keepdims=True)
        return top, (x - top if chained else x)[part].sum(reduced)

    Checked(function, kernel_device)(sample(shape))


def test_short_rows_of_nearly_whole_vectors_at_any_phase(kernel_device):
    run = Checked(lambda x: x - x.max(1, keepdims=True), kernel_device)

    @settings(max_examples=25)
    @given(vectors=st.sampled_from([1, 2, 4, 8, 16]), spare=st.integers(-3, 1), skip=st.integers(0, 3))
    def check(vectors, spare, skip):
        run(sample((301, 4 * vectors + spare), skip=skip))

    check()


def test_transposed_rows_fill_their_tiles(kernel_device):
    run, reached = Checked(lambda x, y: ops.softmax(x + y.T), kernel_device), []

    @settings(max_examples=8)
    @given(rows=st.integers(33, 70), bits=st.integers(5, 9), spare=st.integers(0, 1))
    def check(rows, bits, spare):
        length = 2**bits - spare
        reached.extend(run(sample((rows, length)), sample((length, rows), seed=1)))

    check()
    assert any("transposed in shared memory" in schedule for schedule in reached)
