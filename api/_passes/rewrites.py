"""`rewrite`: a pass from a pattern and its replacement."""

from collections.abc import Callable, Iterable
from typing import Any, overload

from dimfuse._passes.listing import names
from dimfuse.lowering.rewriting import Rewrite

_Function = Callable[..., Any]
_Names = str | Iterable[str]


@overload
def rewrite(
    pattern: _Function,
    replacement: _Function,
    *,
    when: _Function | None = None,
    constants: _Names = (),
    name: str | None = None,
) -> Rewrite: ...
@overload
def rewrite(
    pattern: _Function, *, when: _Function | None = None, constants: _Names = (), name: str | None = None
) -> Callable[[_Function], Rewrite]: ...
def rewrite(
    pattern: _Function,
    replacement: _Function | None = None,
    *,
    when: _Function | None = None,
    constants: _Names = (),
    name: str | None = None,
) -> Rewrite | Callable[[_Function], Rewrite]:
    """A pass that computes `replacement` wherever a program computes `pattern`. Without one, a decorator.

    Both are NumPy functions of the same parameters, which stand for any arrays. `when` takes those too, and
    holds only if it is proved for all sizes. The parameters that `constants` names match only weights and
    numbers, and are given to `replacement` and `when` as NumPy arrays and Python numbers.
    """

    def with_replacement(function: _Function) -> Rewrite:
        own = (getattr(x, "__name__", "<lambda>") for x in (function, pattern))
        label = name or next((x for x in own if x != "<lambda>"), "rewrite")
        return Rewrite(pattern, function, when, names(constants, "constants"), str(label))

    return with_replacement if replacement is None else with_replacement(replacement)
