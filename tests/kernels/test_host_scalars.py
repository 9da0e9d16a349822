"""0-d values on the host reach kernels by value, exactly and with their own types."""

import ml_dtypes
import numpy as np
import pytest

from dimfuse import jit
from dimfuse.runtime.arrays import describe
from dimfuse.shapes.dtypes import BOOL, FLOATS, ORDERED
from support.kernels import Checked, sample


def extremes(dtype):
    if dtype == BOOL:
        return [False, True]
    if dtype in FLOATS:
        limits = ml_dtypes.finfo(dtype)
        return [0.1, -0.0, limits.max, limits.smallest_subnormal, -np.inf]
    return [np.iinfo(dtype).min, np.iinfo(dtype).max]


def test_every_type_arrives_exactly(kernel_device):
    dtypes = sorted(ORDERED, key=str)
    spread = jit(lambda *scalars: [np.broadcast_to(x, (3,)) for x in scalars], device=kernel_device)
    for k in range(5):
        scalars = [dtype.type((extremes(dtype) * 3)[k]) for dtype in dtypes]
        assert all(describe(x).by_value for x in scalars)
        for got, x in zip(spread(*scalars), scalars, strict=True):
            assert (got.dtype, got.tobytes()) == (x.dtype, x.tobytes() * 3)


@pytest.mark.parametrize("scale", [np.float32(0.3), 1 / np.sqrt(7), np.array(3, ">i2")], ids=repr)
def test_a_scalar_promotes_as_in_numpy(kernel_device, scale):
    def function(x, scale):
        return (x * scale).sum(1), scale

    x, checked = sample((5, 40)), Checked(function, kernel_device)
    checked(x, scale)
    assert checked.compiled(x, scale)[0].dtype == function(x, scale)[0].dtype


def test_a_scalar_may_be_an_index(kernel_device):
    x, row = sample((5, 40)), jit(lambda x, k: x[k], device=kernel_device)
    for k in np.int8(-2), np.int8(4):
        np.testing.assert_array_equal(row(x, k), x[k])


def test_a_torch_scalar_on_the_cpu_is_passed_by_value(kernel_device):
    torch = pytest.importorskip("torch")
    x, scale = torch.arange(9.0), torch.tensor(0.3, dtype=torch.bfloat16)
    assert describe(scale).by_value
    assert torch.equal(jit(np.multiply, device=kernel_device)(x, scale), x * scale)
