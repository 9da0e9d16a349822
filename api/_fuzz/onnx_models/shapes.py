"""Inferred shapes and constraints against onnxruntime, which must run exactly the sizes that they allow."""

import atexit
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from onnx import ModelProto, parser, printer

from dimfuse._check.command import _judged as judged
from dimfuse._check.probing import probed
from dimfuse._check.runner import RefusalError, Runner
from dimfuse._check.subject import Subject
from dimfuse._check.trials import trial_sizes
from dimfuse._report.report import Report, infer
from dimfuse.shapes import dims
from dimfuse.shapes.errors import DimfuseError, ShapeError
from dimfuse.shapes.from_onnx import ModelFile
from dimfuse.shapes.search import find_sizes
from dimfuse.testing import sample

from ..case import MismatchError, Setting, descend
from .geometry import DIM_NAMES, random_geometry
from .shrinking import model_script, smaller_models, with_one_smaller
from .writer import input_shapes

_MOST_ELEMENTS = 200_000


class _SharedRunner(Runner):
    """One process for all models, since starting it takes longer than checking ten."""

    def load(self, model: Subject) -> None:
        self._model = model
        if self._process is None:
            self._start()
        else:
            self._ask("load", *model.load_arguments())


@cache
def _shared_runner() -> _SharedRunner:
    trivial = parser.parse_model('<ir_version: 10, opset_import: ["": 20]> m (float x) => (y) { y = Neg(x) }')
    runner = _SharedRunner(_subject(trivial))
    atexit.register(runner.close)
    return runner


@dataclass(frozen=True)
class ShapeCase:
    text: str
    sizes: tuple[Mapping[str, int], ...]
    searches: bool = False  # Also for sizes near these that the model accepts, and at each constraint's edge.

    def check(self) -> list[str]:
        model, runner = parser.parse_model(self.text), _shared_runner()
        try:
            runner.load(_subject(model))
        except (RefusalError, DimfuseError):
            return ["a model that onnxruntime refuses"]
        try:
            report = infer(model)
        except ShapeError as error:
            self._require_refusals(model, runner, error)
            return ["a model that both refuse"]
        for sizes in self._trials(report):
            differences = judged(runner, report, sizes, {}).differences if _is_small(report, sizes) else ()
            if differences:
                named = {symbol.name: size for symbol, size in sizes.items()}
                raise MismatchError(f"at {named}: {differences[0]}", ShapeCase(self.text, (named,)))
        return [node.op_type for node in model.graph.node]

    def _trials(self, report: Report) -> list[dict[dims.Symbol, int]]:
        given = [{symbol: sizes[name] for name, symbol in report.dims.items()} for sizes in self.sizes]
        if not self.searches:
            return given
        conditions = [x.condition for x in (*report.assumptions, *report.constraints)]
        found = [*given[:2], *(find_sizes(conditions, {}, near) for near in given), *trial_sizes(report, {})]
        return list({tuple(sizes.values()): sizes for sizes in found if sizes is not None}.values())

    def _require_refusals(self, model: ModelProto, runner: Runner, error: ShapeError) -> None:
        for sizes in self.sizes:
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
        if len(self.sizes) > 1:
            yield from (replace(self, sizes=(sizes,)) for sizes in self.sizes)
        else:
            yield from (replace(self, sizes=(sizes,)) for sizes in with_one_smaller(self.sizes[0]))

    def script(self) -> str:
        return model_script(self)


def _subject(model: ModelProto) -> Subject:
    results = [name for node in model.graph.node for name in node.output]
    with TemporaryDirectory() as folder:  # For external data, of which there is none.
        return probed(ModelFile(model, None), results, (), Path(folder))


def _is_small(report: Report, sizes: Mapping[dims.Symbol, int]) -> bool:
    def size(dim: dims.Dim) -> int:
        return 1 if dims.depends_on_data(dim) else max(abs(dims.evaluate(dim, sizes)), 1)

    return all(math.prod(map(size, x.shape or ())) <= _MOST_ELEMENTS for x in report.values())


def draw(chance: Random, setting: Setting) -> ShapeCase:
    reaches = 2, 4, 6, 6, 9, 9, 12, 12
    sizes = tuple({name: chance.randint(1, reach) for name in DIM_NAMES} for reach in reaches)
    return ShapeCase(printer.to_text(random_geometry(chance)), sizes, searches=True)
