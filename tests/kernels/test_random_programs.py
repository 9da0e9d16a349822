"""Random programs, each at several sizes and layouts. Set HYPOTHESIS_PROFILE=random for new ones."""

from hypothesis import given, settings
from hypothesis import strategies as st

from support.kernels import limited
from support.random_programs import random_programs


@settings(max_examples=30)
@given(program=random_programs(), multiprocessors=st.sampled_from([1, 8, 132]))
def test_random_program_agrees_with_float64(device, program, multiprocessors):
    program.check(device if device == "cpu" else limited(device, multiprocessors=multiprocessors))
