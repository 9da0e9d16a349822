"""The headers that every kernel is compiled with."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from ..plan import KernelSource

_PORTABLE = ("numbers.cuh", "vectors.cuh", "states.cuh", "teams.cuh")


def translation_unit(sources: Iterable[KernelSource], intrinsics: str | None = None) -> str:
    """One file that needs no includes. `intrinsics` replaces the only header that is not plain C++."""
    sources = list(sources)
    names = dict.fromkeys(
        [*_PORTABLE, *(f"routines/{name}" for source in sources for name in source.headers)]
    )
    headers = [_header("intrinsics.cuh") if intrinsics is None else intrinsics, *map(_header, names)]
    return "\n".join([*headers, *(source.text for source in sources)])


@cache
def _header(name: str) -> str:
    return files("dimfuse.codegen.cuda").joinpath(name).read_text(encoding="utf-8")
