"""`reduce_as` adds up the right axes at every size, from one trace."""

import numpy as np
import pytest

import dimfuse


def reduce_as(x, like):
    return x.apply("reduce_as", shape=like.shape)


@pytest.mark.parametrize(
    ("shape", "target", "axes"),
    [
        ((2, 3, 5), (3, 5), (0,)),
        ((2, 3, 5), (1, 5), (0, 1)),
        ((1, 3, 5), (3, 1), (0, 2)),
        ((1, 3, 5), (3, 5), (0,)),
        ((2, 0, 5), (1, 5), (0, 1)),
    ],
)
def test_the_axes_are_those_of_the_call(device, shape, target, axes):
    x = np.random.default_rng(0).normal(size=shape)
    got = dimfuse.jit(lambda x, like: reduce_as(x, like) * like, device=device)(x, np.ones(target))
    np.testing.assert_allclose(got, x.sum(axes).reshape(target), rtol=1e-12)


def test_a_target_that_does_not_broadcast_is_refused():
    with pytest.raises(dimfuse.InputError, match="must broadcast"):
        dimfuse.jit(reduce_as, device="cpu")(np.ones((2, 3)), np.ones(2))
