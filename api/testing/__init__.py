"""Property-based testing on Hypothesis: strategies for sizes, inputs and programs, and one-line checks."""

from importlib.util import find_spec

if find_spec("hypothesis") is None:
    raise ModuleNotFoundError(
        "dimfuse.testing needs Hypothesis: pip install 'dimfuse[testing]'", name="hypothesis"
    )

from ._agreement import assert_agrees
from ._arrays import arrays, views
from ._programs.growing import programs
from ._programs.program import Program
from ._samples import placed, sample

__all__ = [
    "Program",
    "arrays",
    "assert_agrees",
    "placed",
    "programs",
    "sample",
    "views",
]
