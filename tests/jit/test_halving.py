"""Programs whose sizes are rounded again and again."""

import numpy as np
import pytest

from dimfuse import InputError, jit


def pyramid(y):
    for _ in range(6):
        y = y[::2] + y[1::2]
    return y


def test_a_pyramid_is_traced_once_for_sizes_that_halve_evenly():
    traces = []
    compiled = jit(lambda y: traces.append(1) or pyramid(y), device="cpu")
    for size in 1024, 64, 192:
        np.testing.assert_array_equal(compiled(np.arange(size)), pyramid(np.arange(size)))
    assert len(traces) == 1


def test_halves_of_different_sizes_broadcast_or_are_refused():
    compiled = jit(lambda y: y[::2] + y[1::2], device="cpu")
    np.testing.assert_array_equal(compiled(np.arange(4)), [1, 5])
    np.testing.assert_array_equal(compiled(np.arange(3)), [1, 3])
    with pytest.raises(InputError, match="must broadcast"):
        compiled(np.arange(5))


def test_the_square_of_a_bool_has_numpys_type():
    flags = np.array([True, False])
    assert jit(lambda x: x**2, device="cpu")(flags).dtype == (flags**2).dtype
