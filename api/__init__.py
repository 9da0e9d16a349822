"""Exact symbolic shapes, and fused CUDA kernels that run at memory speed on every size.

The names in `__all__` are the public interface. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dimfuse.shapes.errors import (
    DeviceError,
    DimfuseError,
    InputError,
    ModelError,
    ShapeError,
    TraceError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from dimfuse import ops
    from dimfuse._explanation import explain
    from dimfuse._jit.control import cond, while_loop
    from dimfuse._jit.function import Function, jit
    from dimfuse._jit.gradients import grad, value_and_grad, vjp
    from dimfuse._memory.report import MemoryReport
    from dimfuse._model.model import Model, compile
    from dimfuse._report.report import Report, infer
    from dimfuse.runtime.cuda import synchronize
    from dimfuse.runtime.device_array import DeviceArray
    from dimfuse.runtime.selection import CpuFallbackWarning

__all__ = [
    "CpuFallbackWarning",
    "DeviceArray",
    "DeviceError",
    "DimfuseError",
    "Function",
    "InputError",
    "MemoryReport",
    "Model",
    "ModelError",
    "Report",
    "ShapeError",
    "TraceError",
    "UnsupportedError",
    "compile",
    "cond",
    "explain",
    "grad",
    "infer",
    "jit",
    "ops",
    "synchronize",
    "value_and_grad",
    "vjp",
    "while_loop",
]

_MODULES = {
    "CpuFallbackWarning": "runtime.selection",
    "DeviceArray": "runtime.device_array",
    "Function": "_jit.function",
    "MemoryReport": "_memory.report",
    "Model": "_model.model",
    "Report": "_report.report",
    "compile": "_model.model",
    "cond": "_jit.control",
    "explain": "_explanation",
    "grad": "_jit.gradients",
    "infer": "_report.report",
    "jit": "_jit.function",
    "synchronize": "runtime.cuda",
    "value_and_grad": "_jit.gradients",
    "vjp": "_jit.gradients",
    "while_loop": "_jit.control",
}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("dimfuse.ops")
    if name not in _MODULES:
        raise AttributeError(f"module 'dimfuse' has no attribute {name!r}")
    return getattr(import_module(f"dimfuse.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
