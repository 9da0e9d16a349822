"""Inferred shapes and constraints against onnxruntime, which must run exactly the sizes that they allow."""

import atexit
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice, pairwise
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from onnx import ModelProto, parser, printer

from dimfuse._check.probing import probed
from dimfuse._check.runner import RefusalError, Runner
from dimfuse._check.subject import Subject
from dimfuse._check.verdicts import judged
from dimfuse._report.report import Report, infer
from dimfuse.shapes import dims
from dimfuse.shapes.errors import DimfuseError, ShapeError
from dimfuse.shapes.from_onnx import ModelFile
from dimfuse.testing import sample

from ..case import MismatchError, Setting, descend
from .geometry import DIM_NAMES, random_geometry
from .shrinking import model_script, smaller_models, with_one_smaller
from .writer import input_shapes

Sizes = dict[dims.Symbol, int]

_MOST_ELEMENTS = 200_000
_ACCEPTED_RUNS = 10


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
    searches: bool = False  # Whether to run only the most telling of them, and some of their neighbours.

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

    def _trials(self, report: Report) -> list[Sizes]:
        given = [{symbol: sizes[name] for name, symbol in report.dims.items()} for sizes in self.sizes]
        found = _telling_sizes(report, given) if self.searches else given
        return list({tuple(sizes.values()): sizes for sizes in found}.values())

    def _require_refusals(self, model: ModelProto, runner: Runner, error: ShapeError) -> None:
        for sizes in self.sizes[:_ACCEPTED_RUNS]:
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


def _telling_sizes(report: Report, candidates: Sequence[Sizes]) -> Iterator[Sizes]:
    """Some that the model accepts, some that break each constraint, and those on both sides of an edge.

    They are found by evaluation alone, so a fault of the prover cannot hide them.
    """
    conditions = [x.condition for x in (*report.assumptions, *report.constraints)]

    def broken(sizes: Sizes) -> dims.Condition | None:
        return next((x for x in conditions if not dims.holds(x, sizes)), None)

    by_verdict = defaultdict(list)
    for sizes in candidates:
        by_verdict[broken(sizes)].append(sizes)
    accepted = by_verdict.pop(None, [])
    yield from accepted[:_ACCEPTED_RUNS]
    yield from (sizes for group in by_verdict.values() for sizes in group[:2])
    for start in accepted[:1]:
        for symbol, size in start.items():
            line = [{**start, symbol: other} for other in range(size + 6)]
            yield from line[:2]
            edges = (pair for pair in pairwise(line) if broken(pair[0]) != broken(pair[1]))
            yield from chain.from_iterable(islice(edges, 2))


def _is_small(report: Report, sizes: Sizes) -> bool:
    def size(dim: dims.Dim) -> int:
        return 1 if dims.depends_on_data(dim) else max(abs(dims.evaluate(dim, sizes)), 1)

    return all(math.prod(map(size, x.shape or ())) <= _MOST_ELEMENTS for x in report.values())


def draw(chance: Random, setting: Setting) -> ShapeCase:
    reaches = (9, 12, 6, 4, 2) * 12
    sizes = tuple({name: chance.randint(1, reach) for name in DIM_NAMES} for reach in reaches)
    return ShapeCase(printer.to_text(random_geometry(chance)), sizes, searches=True)
