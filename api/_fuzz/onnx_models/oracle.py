"""onnxruntime, in one process for all models. It may crash, and a start takes longer than ten checks."""

import atexit
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from onnx import ModelProto, parser

from dimfuse._check.probing import probed
from dimfuse._check.runner import RefusalError, Runner
from dimfuse._check.subject import Subject
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.from_onnx import ModelFile


class _SharedRunner(Runner):
    def load(self, model: Subject) -> None:
        self._model = model
        if self._process is None:
            self._start()
        else:
            self._ask("load", *model.load_arguments())


def runner_of(model: ModelProto) -> Runner | None:
    """None if onnxruntime refuses the model, as it may one that was shrunk. The next call reuses it."""
    runner = _shared_runner()
    try:
        runner.load(_subject(model))
    except (RefusalError, DimfuseError):
        return None
    return runner


@cache
def _shared_runner() -> _SharedRunner:
    trivial = parser.parse_model('<ir_version: 10, opset_import: ["": 20]> m (float x) => (y) { y = Neg(x) }')
    runner = _SharedRunner(_subject(trivial))
    atexit.register(runner.close)
    return runner


def _subject(model: ModelProto) -> Subject:
    results = [name for node in model.graph.node for name in node.output if name]
    with TemporaryDirectory() as folder:  # For external data, of which there is none.
        return probed(ModelFile(model, None), results, (), Path(folder))
