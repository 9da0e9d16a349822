"""Random programs, each at several sizes and layouts. Set HYPOTHESIS_PROFILE=random for new ones."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse.testing import programs
from support.kernels import limited


@settings(max_examples=30)
@given(program=programs(), multiprocessors=st.sampled_from([1, 8, 132]))
def test_random_program_agrees_with_float64(device, program, multiprocessors):
    program.check(device if device == "cpu" else limited(device, multiprocessors=multiprocessors))
