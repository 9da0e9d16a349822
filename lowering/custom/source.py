"""A user's CUDA text, made fit to be called from a kernel of ours, beside other kernels in one file."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from ...shapes.custom.definition import Function
from ...shapes.dtypes import DType
from ...shapes.errors import DimfuseError

_NEEDLESS_HEADERS = frozenset(
    """cuda.h cuda_runtime.h cuda_fp16.h cuda_bf16.h device_launch_parameters.h
    math.h cmath float.h cfloat stdint.h cstdint stddef.h cstddef""".split()  # noqa: SIM905
)
"""NVRTC finds no headers. `custom.cuh` has what kernels commonly take from these."""

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]*)[>"]', re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_IN_BRACKETS = r"\(((?:[^()]|\([^()]*\))*)\)"
_BOUNDS = rf"__launch_bounds__\s*{_IN_BRACKETS}"
_HEADING = re.compile(
    rf"\b__global__\b(?:[\w\s]*?{_BOUNDS})?[\w\s]*?\b(?!__launch_bounds__)(\w+)\s*{_IN_BRACKETS}"
)
_SIGNED = re.compile(r"(const\s+)?(int|int32_t|int32)(\s+const)?\s+\w+")
_UNSIGNED = re.compile(r"(const\s+)?(unsigned|unsigned\s+int|uint32_t|uint32)(\s+const)?\s+\w+")


class Entry(NamedTuple):
    """A `__global__` function."""

    parameters: tuple[str, ...] | None
    """As they are declared. None if overloads or defaults leave it to the compiler."""
    bounds: str
    """The arguments of its `__launch_bounds__`, if they are numbers."""

    def holds(self, position: int, number: int) -> bool:
        """Whether a parameter can take an integer. C++ would cut one that is too large, and say nothing."""
        declared = self.parameters[position] if self.parameters else ""
        if _UNSIGNED.fullmatch(declared):
            return 0 <= number < 2**32
        return -(2**31) <= number < 2**31 if _SIGNED.fullmatch(declared) else -(2**63) <= number < 2**64


class CudaKernel:
    """`launch` is the user's function that says what to launch. With `zeroed`, the results start as zeros."""

    def __init__(
        self, source: str, launch: Function, title: str, *, dtypes: Collection[DType] | None, zeroed: bool
    ) -> None:
        self.source, self.launch, self.title = source, launch, title
        self.dtypes, self.zeroed = dtypes, zeroed
        code = _COMMENT.sub(" ", source)
        for header in _INCLUDE.findall(code):
            if header not in _NEEDLESS_HEADERS:
                raise DimfuseError(f"{title} cannot include {header!r}; put what it needs into the source")
        headings = _HEADING.findall(code)
        if not headings:
            raise DimfuseError(f"{title} has no __global__ function")
        counts = Counter(name for _, name, _ in headings)
        self.entries = {
            name: Entry(
                _parameters(listed) if counts[name] == 1 else None,
                bounds if re.fullmatch(r" *\d[\d, ]*", bounds) else "",
            )
            for bounds, name, listed in headings
        }
        self.macros: tuple[str, ...] = tuple(dict.fromkeys(_DEFINE.findall(code)))
        self.text = _callable(source)

    def accepts(self, dtype: DType) -> bool:
        return self.dtypes is None or dtype in self.dtypes


def _parameters(listed: str) -> tuple[str, ...] | None:
    if re.search(r"[=<(#]|\.\.\.", listed):
        return None
    return tuple(x.strip() for x in listed.split(",") if x.strip() not in ("", "void"))


def _callable(source: str) -> str:
    """Each kernel as a device function. Lines keep their numbers."""
    source = re.sub(_BOUNDS, lambda match: "\n" * match[0].count("\n"), _INCLUDE.sub("", source))
    source = re.sub(r'extern(\s*)"C"', r'extern\1"C++"', source)  # Or two variants would have one name.
    return re.sub(r"\b__global__\b", "__device__", source)
