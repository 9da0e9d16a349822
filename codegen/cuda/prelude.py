"""The headers that every kernel is compiled with."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from ...shapes.dtypes import COMPLEX
from ..plan import KernelSource
from .spelling import stored_type

_PORTABLE = ("numbers.cuh", "vectors.cuh", "states.cuh", "teams.cuh")


def translation_unit(sources: Iterable[KernelSource], intrinsics: str | None = None) -> str:
    """One file that needs no includes. `intrinsics` replaces the only header that is not plain C++."""
    sources = list(sources)
    has_complex = any(stored_type(dtype) in source.text for source in sources for dtype in COMPLEX)
    names = dict.fromkeys(
        [
            *_PORTABLE,
            *["complex.cuh"] * has_complex,
            *["philox.cuh"] * any("philox(" in source.text for source in sources),
            *(f"routines/{name}" for source in sources for name in source.headers),
        ]
    )
    headers = [_header("intrinsics.cuh") if intrinsics is None else intrinsics, *map(_header, names)]
    return "\n".join([*headers, *(source.text for source in sources)])


@cache
def _header(name: str) -> str:
    return files("dimfuse.codegen.cuda").joinpath(name).read_text(encoding="utf-8")
