"""All the files of a library."""

import re
from collections.abc import Iterable
from importlib.resources import files
from typing import NamedTuple

from ...lowering.host import Multiply
from ...lowering.limits import DeviceLimits
from ..compiler import OPTIONS, architecture_of
from ..cuda.prelude import translation_unit
from ..planner import Planner
from ..progress import with_progress
from ..ranges.cases import Covered, Refused, cover
from ..ranges.choices import Choices
from .host import CasePrinter
from .schedules import Kernels
from .tables import Signature, declarations, program_text
from .weights import Weights

_COMMON = ("integers.h", "program.h", "device.h", "integers.cpp", "call.cpp", "device.cpp", "api.cpp")
_KERNELS_PER_FILE = 4
"""Starting nvcc takes as long as a few kernels do, but more files keep more cores busy."""


class Library(NamedTuple):
    files: dict[str, Iterable[bytes | memoryview]]
    """The contents of each, in parts, by its relative path."""
    kernels: int


def library(planner: Planner, signature: Signature, limits: DeviceLimits, name: str) -> Library:
    """`name` is a C identifier, with which the files and the functions start."""
    found = list(with_progress(cover(planner, signature.ranges, limits), "Lowering cases"))
    cases = [case for case in found if isinstance(case, Covered)]
    signature = signature._replace(refused=[case for case in found if isinstance(case, Refused)])
    kernels: Kernels = {}
    weights, sources = Weights(), {part: _template(part, name) for part in _COMMON}
    for k, case in enumerate(with_progress(cases, "Tracing schedules")):
        printer = CasePrinter(f"case_{k}", case, Choices(case, planner.variants, limits), kernels, weights)
        sources[f"case_{k}.cpp"] = _generated(printer.text())
    sources["program.cpp"] = _generated(program_text(signature, cases, kernels, weights, limits))
    has_products = any(isinstance(step, Multiply) for case in cases for step in case.program.steps)
    if has_products:
        sources["blas.cpp"] = _template("blas.cpp", name)
    count = -(-len(kernels) // _KERNELS_PER_FILE)
    sources = {f"kernels_{k}.cu": translation_unit([*kernels][k::count]) for k in range(count)} | sources

    settings = {
        "NAME": name,
        "ARCHITECTURE": architecture_of(limits.capability),
        "KERNEL_OPTIONS": " ".join(OPTIONS),
        "DEFINES": "-DWITH_CUBLAS" * has_products,
        "LIBRARIES": "-lcublasLt" * has_products,
        "SOURCES": " \\\n  ".join(source for source in sources if not source.endswith(".h")),
    }
    variables = "\n".join(f"{key} = {value}".rstrip() for key, value in settings.items())
    texts = {
        **{f"src/{path}": text for path, text in sources.items()},
        f"{name}.h": _template("model.h", name).replace(
            "// @signature", declarations(signature, name.upper())
        ),
        "example.cpp": _template("example.cpp", name),
        "Makefile": _template("Makefile", name).replace("# @settings", variables),
    }
    contents = {
        f"{name}.weights": weights.chunks(),
        **{path: [text.encode()] for path, text in texts.items()},
    }
    return Library(contents, len(kernels))


def _template(path: str, name: str) -> str:
    text = files(__package__).joinpath("library", path).read_text(encoding="utf-8")
    return re.sub(r"\b(model|MODEL)(?=_|\.h\b)", lambda x: name if x[0].islower() else name.upper(), text)


def _generated(text: str) -> str:
    heading = '// Written by dimfuse.\n#include "program.h"\n\nnamespace dimfuse {'
    return f"{heading}\n\n{text}\n}}  // namespace dimfuse\n"
