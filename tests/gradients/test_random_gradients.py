"""First and second derivatives of random programs, against torch in float64."""

import warnings

import numpy as np
from hypothesis import assume, given, settings

from dimfuse import ops
from dimfuse.shapes.dtypes import FLOATS
from support.derivatives import assert_agree, derivatives, in_torch
from support.random_programs import random_programs


def check_program(program, orders, device, calls):
    assume(any(x.dtype in FLOATS for x in program.calls[0]))
    assume(any(x.name in program.outputs and x.line and x.arrays[0].dtype in FLOATS for x in program.values))
    namespace = {"np": np, "ops": ops, **dict.fromkeys(["f16", "bf16", "f32", "f64"], np.float64)}
    exec(program.source, namespace)
    compiled = derivatives(namespace["program"], orders, device)
    for call in program.calls[:calls]:
        arrays = [x.astype(float) if x.dtype in FLOATS else x for x in call]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the size .* is used as a plain int")
            assert_agree(compiled(*arrays), in_torch(namespace["program"]), *arrays)


@settings(max_examples=25)
@given(random_programs())
def test_on_the_cpu(program):
    check_program(program, 2, "cpu", calls=3)


@settings(max_examples=3)
@given(program=random_programs())
def test_as_kernels(kernel_device, program):
    check_program(program, 1, kernel_device, calls=1)
