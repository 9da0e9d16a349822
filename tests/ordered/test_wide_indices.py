"""Each routine with the 64-bit indices of huge tensors."""

import numpy as np
import pytest

from dimfuse.codegen import variants
from support.kernels import Checked, limited, sample


def updated(x):
    y, index = x[:, :4].copy(), (x[0] > 0).astype(np.int64)
    np.add.at(y, index, x[1, :, None])
    y[index[:9], 0] = x[1, :9]
    return y


FUNCTIONS = {
    "scans": lambda x: (np.cumsum(x, 1), np.cumsum(x, 0)),
    "sorts": lambda x: (np.argsort(x, kind="stable"), np.argsort(-x, kind="stable")[:, :20]),
    "scatters": updated,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_64_bit_indices(kernel_device, monkeypatch, name):
    monkeypatch.setattr(variants, "_WIDE", 0)
    run = Checked(FUNCTIONS[name], limited(kernel_device, multiprocessors=2))
    assert all("64-bit" in schedule for schedule in run(sample((2, 4201))))
