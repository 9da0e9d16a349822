"""First and second derivatives of random programs, against torch in float64."""

import warnings

from hypothesis import assume, given, settings

from dimfuse.shapes.dtypes import FLOATS
from dimfuse.testing import programs
from support.derivatives import assert_agree, derivatives, in_torch


def check_program(program, orders, device, calls):
    assume(any(x.dtype in FLOATS for x in program.calls[0]))
    assume(any(x.dtype in FLOATS for x in program.expected(0)))
    function = program.function(float64=True)
    compiled = derivatives(function, orders, device)
    for call in program.calls[:calls]:
        arrays = [x.astype(float) if x.dtype in FLOATS else x for x in call]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the size .* is used as a plain int")
            assert_agree(compiled(*arrays), in_torch(function), *arrays)


@settings(max_examples=25)
@given(programs())
def test_on_the_cpu(program):
    check_program(program, 2, "cpu", calls=3)


@settings(max_examples=3)
@given(program=programs())
def test_as_kernels(kernel_device, program):
    check_program(program, 1, kernel_device, calls=1)
