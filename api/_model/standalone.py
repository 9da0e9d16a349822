"""Writes a model as a C library."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dimfuse._files import replacing
from dimfuse._sizes import named_ranges
from dimfuse.codegen.standalone.folder import library
from dimfuse.codegen.standalone.tables import Signature
from dimfuse.lowering.gpus import gpu_named
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.errors import DimfuseError, InputError, UnsupportedError
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.runnable import require_runnable


def write_library(
    dispatcher: Dispatcher,
    graph: Graph,
    inputs: Sequence[str],
    outputs: Sequence[str],
    folder: Path,
    ranges: Mapping[str, object],
    *,
    name: str,
    gpu: str | None,
) -> int:
    """How many kernels it has."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InputError(f"a library's name must be a C identifier in lower case, got {name!r}")
    if graph.has_flow:
        raise UnsupportedError(
            "a standalone library cannot yet run If, Loop, random numbers, sizes that depend on data, "
            "or a custom op that has only an evaluation"
        )
    require_runnable(graph)
    signature = Signature(graph, inputs, outputs, named_ranges(graph, ranges))
    limits = dispatcher.limits() if gpu is None else gpu_named(gpu)
    made = library(dispatcher.planner(graph), signature, limits, name)
    try:
        (folder / "src").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DimfuseError(f"cannot make the folder {folder}: {error.strerror}") from None
    for path, parts in made.files.items():
        with replacing(folder / path) as file:
            file.writelines(parts)
    return made.kernels
