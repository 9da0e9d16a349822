"""Holds a report to onnxruntime at many sizes: the same refusals, and elsewhere the same shapes."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from dimfuse._check.comparison import Comparison
from dimfuse._check.feeding import made_up_inputs
from dimfuse._check.probing import probed
from dimfuse._check.runner import RefusalError, Runner
from dimfuse._check.worker import _OnnxServer
from dimfuse._report.report import model_of
from dimfuse.shapes import dims


class _Nearby(Runner):
    """onnxruntime in this process, which saves half a second where no input makes it abort."""

    def _start(self):
        self._server = _OnnxServer()
        self._server.load(*self._model.load_arguments())
        self.types = self._server.types()

    def shapes(self, feeds):
        probes, others = self._model.probes, self._model.containers
        try:
            shapes = self._server.run(feeds, {}, list(probes.values()), others)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise RefusalError(str(error)[-200:]) from None
        return dict(zip([*probes, *others], shapes, strict=True))


def holds(conditions, sizes):
    return all(dims.holds(x.condition, sizes) for x in conditions)


def disagreements(report, trials):
    """`trials` has a size for each dim's name. Also gives how many of them ran, and how many were refused."""
    pytest.importorskip("onnxruntime")
    results = {name for node in model_of(report).proto.graph.node for name in node.output}
    tensors = [name for name, x in report.items() if name in results and x.shape is not None]
    containers = [name for name, x in report.items() if name in results and x.container is not None]
    found, ran, refused = [], 0, 0
    with TemporaryDirectory() as scratch:
        model = probed(model_of(report), tensors, containers, Path(scratch))
        with closing(_Nearby(model)) as runner:
            for trial in trials:
                sizes = {report.dims[name]: size for name, size in trial.items()}
                if not holds(report.assumptions, sizes):
                    continue
                try:
                    shapes = runner.shapes(made_up_inputs(report, sizes, 1))
                except RefusalError as refusal:
                    refused += 1
                    if holds(report.constraints, sizes):
                        found.append(f"{trial}: only onnxruntime refuses: {refusal}")
                    continue
                ran += 1
                if holds(report.constraints, sizes):
                    comparison = Comparison(report, sizes, shapes, runner.types)
                    found += [f"{trial}: {x}" for x in comparison.differences(runner.name)]
                else:
                    found.append(f"{trial}: only onnxruntime accepts")
    return found, ran, refused
