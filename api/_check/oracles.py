"""Starts a model in the library whose format it has."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dimfuse._report.report import Report, model_of, program_of
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.from_paddle.program import PaddleProgram

from .paddle_probing import probed_program
from .probing import probed
from .runner import Runner
from .subject import Subject


@contextmanager
def running(report: Report, *, every_tensor: bool, runner: type[Runner] = Runner) -> Iterator[Runner]:
    """With `every_tensor`, a run shows each result whose shape is known, and not only the outputs."""
    program = program_of(report)
    results = {name for step in program.block.steps for name in step.outputs}
    shown = {name: x for name, x in (report if every_tensor else report.outputs).items() if name in results}
    tensors = [name for name, x in shown.items() if x.shape is not None]
    containers = [name for name, x in shown.items() if x.container is not None]
    if every_tensor and not tensors and not containers:
        cause = next(iter(report.unknown.values()), "the model has no nodes")
        raise DimfuseError(f"there is no shape to compare: {cause}")
    with TemporaryDirectory(prefix="dimfuse-") as scratch:
        model: Subject
        if isinstance(program, PaddleProgram):
            model = probed_program(program, set(tensors))
        else:
            model = probed(model_of(report), tensors, containers, Path(scratch))
        with closing(runner(model)) as started:
            yield started
