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
    from dimfuse import devices, ops, quantize
    from dimfuse._custom import RuleContext, TensorType, custom_op
    from dimfuse._explanation import explain
    from dimfuse._jit.control import cond, while_loop
    from dimfuse._jit.function import Function, jit
    from dimfuse._jit.gradients import grad, value_and_grad, vjp
    from dimfuse._memory.report import MemoryReport
    from dimfuse._mesh import DistributedArray, Partial, ProcessMesh, Replicate, Shard, reshard, shard_tensor
    from dimfuse._model.model import Model, compile
    from dimfuse._passes import options, rewrite
    from dimfuse._report.report import Report, infer
    from dimfuse._view.page import view
    from dimfuse.runtime.cuda import synchronize
    from dimfuse.runtime.device_array import DeviceArray
    from dimfuse.runtime.fallbacks import CpuFallbackWarning

__all__ = [
    "CpuFallbackWarning",
    "DeviceArray",
    "DeviceError",
    "DimfuseError",
    "DistributedArray",
    "Function",
    "InputError",
    "MemoryReport",
    "Model",
    "ModelError",
    "Partial",
    "ProcessMesh",
    "Replicate",
    "Report",
    "RuleContext",
    "ShapeError",
    "Shard",
    "TensorType",
    "TraceError",
    "UnsupportedError",
    "compile",
    "cond",
    "custom_op",
    "devices",
    "explain",
    "grad",
    "infer",
    "jit",
    "ops",
    "options",
    "quantize",
    "reshard",
    "rewrite",
    "shard_tensor",
    "synchronize",
    "value_and_grad",
    "view",
    "vjp",
    "while_loop",
]

_MODULES = {
    "CpuFallbackWarning": "runtime.fallbacks",
    "DeviceArray": "runtime.device_array",
    "DistributedArray": "_mesh",
    "Function": "_jit.function",
    "MemoryReport": "_memory.report",
    "Model": "_model.model",
    "Partial": "_mesh",
    "ProcessMesh": "_mesh",
    "Replicate": "_mesh",
    "Report": "_report.report",
    "RuleContext": "_custom",
    "Shard": "_mesh",
    "TensorType": "_custom",
    "compile": "_model.model",
    "cond": "_jit.control",
    "custom_op": "_custom",
    "explain": "_explanation",
    "grad": "_jit.gradients",
    "infer": "_report.report",
    "jit": "_jit.function",
    "options": "_passes",
    "reshard": "_mesh",
    "rewrite": "_passes",
    "shard_tensor": "_mesh",
    "synchronize": "runtime.cuda",
    "value_and_grad": "_jit.gradients",
    "view": "_view.page",
    "vjp": "_jit.gradients",
    "while_loop": "_jit.control",
}
# `testing` is not in `__all__`, because it needs Hypothesis.
_SUBMODULES = ("devices", "ops", "quantize", "testing")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("dimfuse")
    if name in _SUBMODULES:
        return import_module(f"dimfuse.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'dimfuse' has no attribute {name!r}")
    return getattr(import_module(f"dimfuse.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
