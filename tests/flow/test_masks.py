"""Masks, `nonzero` and `unique` in traced code, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import dimfuse


def assigned(x):
    y, mask = x.copy(), x > 0
    y[mask] = x[mask] * 2
    return y


PROGRAMS = {
    "mask": lambda x: x[x > 0],
    "rows": lambda x: x[x[:, 0] > 0, ::-1],
    "columns": lambda x: x[..., x.sum(0) > 0],
    "two uses": lambda x: (lambda mask: (x[mask] * np.exp(x)[mask]).sum() + x[mask].size)(x > 0),
    "assignment": assigned,
    "nonzero": lambda x: (*x.nonzero(), *np.where(x > 0), np.flatnonzero(x), np.argwhere(x)),
    "unique": lambda x: np.unique(np.where(x < 0, np.nan, x), True, True, True),
}


def assert_alike(got, want):
    for ours, theirs in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, want)), strict=True):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize("name", PROGRAMS)
@settings(max_examples=15)
@given(arrays("f4", array_shapes(min_dims=2, max_dims=2), elements=st.integers(-1, 2)))
def test_programs(name, x):
    assert_alike(dimfuse.jit(PROGRAMS[name], device="cpu")(x), PROGRAMS[name](x))


def test_a_mask_in_kernels(kernel_device):
    compiled, x = (
        dimfuse.jit(PROGRAMS["two uses"], device=kernel_device),
        np.float32(np.arange(600).reshape(20, 30) % 7),
    )
    for shift in (3, 1, 9):
        assert_alike(compiled(x - shift), PROGRAMS["two uses"](x - shift))


def test_a_mask_must_fit_and_its_count_is_no_python_number():
    with pytest.raises(dimfuse.InputError, match="axis 0 and its mask"):
        dimfuse.jit(lambda x, mask: x[mask], device="cpu")(np.ones(3), np.ones(2, bool))
    with pytest.raises(dimfuse.UnsupportedError, match="nonzero_0"):
        dimfuse.jit(lambda x: x * len(x[x > 0]), device="cpu")(np.ones(3))
