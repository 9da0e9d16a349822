"""Files that dimfuse must read or refuse, in bounded time and memory."""

import json
import resource
import signal
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dimfuse._check.feeding import made_up_inputs
from dimfuse._model.model import compile
from dimfuse._report.report import Report, infer, program_of
from dimfuse.runtime.cuda import open_gpu
from dimfuse.shapes import dims
from dimfuse.shapes.errors import DeviceError, DimfuseError, InputError
from dimfuse.shapes.graph import Graph
from dimfuse.testing._programs.values import extent

from ..case import descend
from .formats import described, smaller_files

_SECONDS = 20  # Of the processor, so that a busy machine fails nothing.
_BYTES = 2 * 2**30
_MOST_ELEMENTS = 100_000  # A model with larger tensors is valid, and may take long.


@dataclass(frozen=True)
class FileCase:
    files: Mapping[str, bytes]  # By name. The first is the model.

    def check(self) -> list[str]:
        """Names how far the model got."""
        # Emitting asks the GPU for its limits. Within the bound, its driver would fail to start, for good.
        with suppress(DeviceError):
            open_gpu()
        with TemporaryDirectory() as folder, _bounded():
            for name, data in self.files.items():
                Path(folder, name).write_bytes(data)
            reached = []
            try:
                for stage in _stages(Path(folder, next(iter(self.files)))):
                    reached.append(stage)
            except DimfuseError as error:
                reached.append(f"refused with {type(error).__name__}")
            return reached

    def shrunk(self, fails: Callable[["FileCase"], bool]) -> "FileCase":
        return descend(self, FileCase._smaller, fails)

    def _smaller(self) -> Iterator["FileCase"]:
        for name in list(self.files)[1:]:
            yield replace(self, files={other: data for other, data in self.files.items() if other != name})
        for name, data in self.files.items():
            yield from (replace(self, files={**self.files, name: x}) for x in smaller_files(data))

    def script(self) -> str:
        lines = [f"from {__name__} import FileCase", ""]
        lines += [f"# {line}" for line in described(next(iter(self.files.values())))]
        lines.append("files = {")
        for name, data in self.files.items():
            pieces = "\n".join(repr(data[k : k + 64]) for k in range(0, len(data) or 1, 64))
            lines += [f"    {name!r}: (", textwrap.indent(pieces, " " * 8), "    ),"]
        return "\n".join([*lines, "}", "FileCase(files).check()", ""])


def _stages(path: Path) -> Iterator[str]:
    """What the commands do with a file: `infer`, `emit` and `run`."""
    report = infer(path)
    report.table(all=True)
    json.dumps(report.to_json())
    yield "inferred"
    with suppress(DimfuseError):
        report.to_onnx()
    model = compile(path, "cpu")
    yield "compiled"
    sizes = next(_accepted_sizes(report), None) or model.sizes()
    graph, bound = program_of(report).translate().graph, {report.dims[name]: n for name, n in sizes.items()}
    if _is_small(report, sizes) and _has_small_steps(graph, bound):
        with suppress(DimfuseError):
            model.cuda_source(**sizes)
            yield "emitted"
        if not graph.has_flow:  # A loop need not end.
            model(**made_up_inputs(report, bound, 1))
            yield "ran"


def _accepted_sizes(report: Report) -> Iterator[dict[str, int]]:
    for size in (3, 4, 1):
        with suppress(InputError):
            report.evaluate(**(sizes := dict.fromkeys(report.dims, size)))
            yield sizes


def _is_small(report: Report, sizes: Mapping[str, int]) -> bool:
    shapes = [x for x in report.evaluate(**sizes).values() if x]
    return all(None not in x and extent([size or 0 for size in x]) <= _MOST_ELEMENTS for x in shapes)


def _has_small_steps(graph: Graph, sizes: Mapping[dims.Symbol, int]) -> bool:
    """One op of the file may be several of ours, and pad by billions on its way to a small result."""
    shapes = (x.shape for node in graph.nodes for x in node.outputs)
    fixed = ([dims.evaluate(dim, sizes) for dim in x if not dims.depends_on_data(dim)] for x in shapes)
    return all(extent(shape) <= 100 * _MOST_ELEMENTS for shape in fixed)


@contextmanager
def _bounded() -> Iterator[None]:
    """Too much time ends the process, even inside a library. Too much memory raises `MemoryError`."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    if sys.platform == "linux" and before[0] == resource.RLIM_INFINITY:
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + _BYTES, before[1]))
    signal.setitimer(signal.ITIMER_PROF, _SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)
