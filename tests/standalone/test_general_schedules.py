"""The schedules that a standalone library falls back on are right at all sizes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse.lowering.schedules import ColumnScheduler, PointwiseScheduler, RowScheduler, TileScheduler
from support.kernels import Checked, sample


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


PROGRAMS = {
    PointwiseScheduler: lambda x: (x * x[0], np.concatenate([x, x], 1)),
    TileScheduler: lambda x: x.T.copy(),
    RowScheduler: lambda x: softmax(x, 1),
    ColumnScheduler: lambda x: softmax(x, 0),
}


@pytest.mark.parametrize("family", PROGRAMS)
def test_one_schedule_serves_all_sizes(kernel_device, family, monkeypatch):
    monkeypatch.setattr(family, "launches", family.general)
    checked, seen = Checked(PROGRAMS[family], kernel_device), set()

    @settings(max_examples=12)
    @given(st.integers(2, 70), st.integers(2, 70) | st.integers(2, 9000), st.booleans(), st.integers(0, 3))
    def check(short, long, is_tall, skip):
        shape = (long, min(short, 5)) if is_tall else (min(short, 1 + 20000 // long), long)
        seen.update(text.partition(";")[0] for text in checked(sample(shape, np.float16, skip=skip)))

    check()
    assert len(seen) == 1
