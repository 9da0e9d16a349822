"""`options`: how single ops are compiled."""

import functools
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from dimfuse._passes.listing import names
from dimfuse.lowering.rewriting import Choice
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_numpy.tracing import active_builder
from dimfuse.shapes.graph import Options

# One `Setting` may be entered by several threads at once, and within itself.
_ENTERED: ContextVar[tuple[AbstractContextManager[None], ...]] = ContextVar("options", default=())


class Setting(Choice):
    """A pass, a context manager and a decorator. Outside a trace the last two do nothing."""

    def __enter__(self) -> None:
        if not self.is_for_all:
            raise InputError("options with ops= or nodes= go in passes=[...], not around a block")
        builder = active_builder()
        block = builder.compiling_with(self.options) if builder else nullcontext()
        block.__enter__()
        _ENTERED.set((*_ENTERED.get(), block))

    def __exit__(self, *error: Any) -> None:
        *outer, block = _ENTERED.get()
        _ENTERED.set(tuple(outer))
        block.__exit__(None, None, None)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        from dimfuse._jit.function import Function, redecorated

        if isinstance(function, Function):
            return redecorated(function, self)

        @functools.wraps(function, updated=())
        def with_options(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return with_options


def options(
    *,
    fast_math: bool | None = None,
    fuse: bool | None = None,
    ops: str | Iterable[str] | None = None,
    nodes: str | Iterable[str] | None = None,
) -> Setting:
    """Compile options, for a `with` block or a function inside traced code, or as one of `passes`.

    `fast_math` allows approximate functions; False forbids even those that half precision would hide. With
    ``fuse=False`` an op has kernels of its own. As a pass it serves the op types `ops` and the node names
    `nodes`, in which `*` stands for any text; without either, the whole program.
    """
    chosen = Options(fast_math, fuse)
    for name, value in chosen._asdict().items():
        if value is not None and not isinstance(value, bool):
            raise InputError(f"{name} must be True, False or None, got {value!r}")
    return Setting(
        chosen, None if ops is None else names(ops, "ops"), None if nodes is None else names(nodes, "nodes")
    )
