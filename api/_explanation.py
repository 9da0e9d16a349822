"""`explain`, for every kind of program."""

import sys
import types
from typing import Any

from dimfuse._jit.function import Function
from dimfuse._jit.nesting import flatten


def explain(program: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The kernels of ``program(*args, **kwargs)``: their ops, traffic and schedules. Print the result.

    `program` is a jitted function, a compiled model, or a torch function or module. A torch program is run
    once; its explanation has `segments`, and in `left_to_torch` the ops that run between them.
    """
    if isinstance(program, types.MethodType) and isinstance(program.__func__, Function):
        return program.__func__.explain(program.__self__, *args, **kwargs)
    if type(program).__module__.startswith("dimfuse."):
        return program.explain(*args, **kwargs)
    if not _takes_torch_tensors(program, args, kwargs):
        return Function(program).explain(*args, **kwargs)
    from dimfuse.torch_explanation import explain_call

    return explain_call(program, args, kwargs)


def _takes_torch_tensors(program: Any, args: Any, kwargs: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    found: list[Any] = []
    flatten((program, args, kwargs), lambda x: isinstance(x, torch.Tensor | torch.nn.Module), found)
    return bool(found)
