"""The `passes` argument."""

from collections.abc import Iterable
from typing import TypeAlias

from dimfuse.lowering.rewriting import Pass
from dimfuse.shapes.errors import InputError

Passes: TypeAlias = "Pass | Iterable[Passes] | None"


def checked(passes: Passes) -> tuple[Pass, ...]:
    """The passes in order, out of any nesting of lists."""
    if passes is None:
        return ()
    if isinstance(passes, Pass):
        return (passes,)
    if isinstance(passes, Iterable) and not isinstance(passes, str | bytes):
        return tuple(one for part in passes for one in checked(part))
    hint = "; is a call or the decorator missing?" if callable(passes) else ""
    raise InputError(f"passes takes what dimfuse.rewrite and dimfuse.options return, not {passes!r}{hint}")


def names(given: str | Iterable[str], what: str) -> list[str]:
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in found):
        raise InputError(f"{what} must be a name or a list of names, got {given!r}")
    return found
