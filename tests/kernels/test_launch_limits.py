"""Every launch is legal, at sizes far beyond what the imitation can run."""

import math
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import ops
from dimfuse.lowering.limits import H100
from dimfuse.runtime.imitation.device import check_launch
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT32, FLOAT64
from support.kernels import Planned, dense

SMALL = replace(H100, multiprocessors=40, shared_bytes_per_block=64 * 1024, blocks_per_cluster=1)
PROGRAMS = {
    "rows": lambda x: (ops.softmax(x), x.argmax(-1), x.var(-1)),
    "columns": lambda x: (ops.softmax(x, 1), x.argmax(1)),
    "column sums": lambda x: (x * 2, x.sum((0, 1))),
    "outer axes": lambda x: x - x.mean((0, 2), keepdims=True),
    "mixed": lambda x: (x - x.max(-1, keepdims=True), x.sum((0, 1))),
    "transpose": lambda x: x.swapaxes(1, 2).reshape(-1) + 1,
    "transposed rows": lambda x: ops.rms_norm(x.swapaxes(1, 2)).reshape(-1),
}
SIZES = st.builds(
    lambda power, extra: 2**power + extra, st.integers(1, 22), st.sampled_from([0, 0, 1, 6, 24])
)


@cache
def planned(name, dtype, limits):
    return Planned(PROGRAMS[name], dense(2, 3, 4, dtype=dtype), limits=limits)


@pytest.mark.parametrize("name", PROGRAMS)
@settings(max_examples=60)
@given(
    shape=st.tuples(SIZES, SIZES, SIZES).filter(lambda shape: math.prod(shape) < 2**34),
    dtype=st.sampled_from([BFLOAT16, FLOAT32, FLOAT64]),
    limits=st.sampled_from([H100, SMALL]),
    skip=st.integers(0, 1),
)
def test_launches_are_within_the_limits_of_the_device(name, shape, dtype, limits, skip):
    argument = dense(*shape, dtype=dtype)._replace(misalignment=skip * dtype.itemsize)
    steps = planned(name, dtype, limits).plan(argument).steps
    assert steps
    for step in steps:
        check_launch(step, limits)
        # Shuffles name all 32 lanes of a warp.
        assert math.prod(step.block) % 32 == 0
