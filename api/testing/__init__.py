"""Property-based testing on Hypothesis: strategies for sizes, inputs and programs, and one-line checks."""

from importlib.util import find_spec as _find_spec

from dimfuse._agreement import assert_agrees

from ._programs.program import Program
from ._samples import placed, sample

if _find_spec("hypothesis"):
    from ._arrays import arrays, views
    from ._function_checks import check_function, check_rewrite, check_shape_rule
    from ._gradients import check_gradient
    from ._holding import Counterexample
    from ._model_checks import check_model, check_shapes
    from ._programs.strategy import programs
    from ._strategies import inputs, sizes
else:  # `dimfuse fuzz` and the scripts that it saves need only the names above.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        message = f"{__name__}.{name} needs Hypothesis: pip install 'dimfuse[testing]'"
        raise ModuleNotFoundError(message, name="hypothesis")


__all__ = [
    "Counterexample",
    "Program",
    "arrays",
    "assert_agrees",
    "check_function",
    "check_gradient",
    "check_model",
    "check_rewrite",
    "check_shape_rule",
    "check_shapes",
    "inputs",
    "placed",
    "programs",
    "sample",
    "sizes",
    "views",
]
