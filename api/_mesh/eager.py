"""One op on distributed arrays outside `jit`: it is compiled, and runs where the parts are."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from dimfuse._jit.function import Function
from dimfuse._jit.nesting import flatten
from dimfuse.runtime.arrays import home_of, is_array
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.tracing import active_builder, adopt
from dimfuse.shapes.placed import Placed, stored


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """``function(*args, **kwargs)``. It joins a trace, which is how a closure uses such arrays."""
    arrays: list[Any] = []
    call = flatten((args, kwargs), is_array, arrays)
    if (builder := active_builder()) is not None:
        args, kwargs = call.fill(
            Tensor(builder, adopt(builder, x)) if isinstance(x, Placed) else x for x in arrays
        )
        return function(*args, **kwargs)
    on_host = all(home_of(stored(x)).is_host for x in arrays)
    return _compiled(function, "cpu" if on_host else None)(*args, **kwargs)


@lru_cache(maxsize=512)
def _compiled(function: Callable[..., Any], device: str | None) -> Function:
    def call(x: Any, /, *others: Any, **options: Any) -> Any:
        return function(x, *others, **options)

    return Function(call, device)
