"""Inferred shapes and constraints against onnxruntime, which must run exactly the sizes that they allow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

from onnx import ModelProto, parser, printer

from dimfuse._check.runner import RefusalError, Runner
from dimfuse._check.verdicts import judged
from dimfuse._report.report import Report, infer
from dimfuse.shapes.errors import ShapeError
from dimfuse.testing import sample

from ..case import MismatchError, Setting, descend
from .geometry import random_geometry
from .oracle import runner_of
from .shrinking import model_script, smaller_models, smaller_trials
from .sizes import ACCEPTED_RUNS, Sizes, Trial, bound, is_small, meets, random_trials, telling_sizes
from .writer import input_shapes


@dataclass(frozen=True)
class ShapeCase:
    text: str
    sizes: tuple[Trial, ...]
    searches: bool = False  # Whether to run only the most telling of them, and some of their neighbours.

    def check(self) -> list[str]:
        model = parser.parse_model(self.text)
        if (runner := runner_of(model)) is None:
            return ["a model that onnxruntime refuses"]
        try:
            report = infer(model)
        except ShapeError as error:
            self._require_refusals(model, runner, error)
            return ["a model that both refuse"]
        for sizes in self._trials(report):
            differences = judged(runner, report, sizes, {}).differences if is_small(report, sizes) else ()
            if differences:
                named = {symbol.name: size for symbol, size in sizes.items()}
                raise MismatchError(f"at {named}: {differences[0]}", ShapeCase(self.text, (named,)))
        return [node.op_type for node in model.graph.node]

    def _trials(self, report: Report) -> list[Sizes]:
        given = [bound(report, trial) for trial in self.sizes]
        found = telling_sizes(report, given) if self.searches else given
        return list({tuple(sizes.values()): sizes for sizes in found}.values())

    def _require_refusals(self, model: ModelProto, runner: Runner, error: ShapeError) -> None:
        meant = (sizes for sizes in self.sizes if all(meets(sizes, x) for x in error._assumed))
        for sizes in islice(meant, ACCEPTED_RUNS):
            try:
                shapes = runner.shapes({name: sample(x) for name, x in input_shapes(model, sizes).items()})
            except RefusalError:
                continue
            if all(0 not in shape for shape in shapes.values()):  # It skips its checks on empty tensors.
                message = f"onnxruntime runs it at {sizes}, but dimfuse says: {error}"
                raise MismatchError(message, ShapeCase(self.text, (sizes,)))

    def shrunk(self, fails: Callable[["ShapeCase"], bool]) -> "ShapeCase":
        return descend(self, ShapeCase._smaller, fails)

    def _smaller(self) -> Iterator["ShapeCase"]:
        yield from (replace(self, text=text) for text in smaller_models(self.text))
        yield from (replace(self, sizes=sizes) for sizes in smaller_trials(self.sizes))

    def script(self) -> str:
        return model_script(self)


def draw(chance: Random, setting: Setting) -> ShapeCase:
    return ShapeCase(printer.to_text(random_geometry(chance)), random_trials(chance), searches=True)
