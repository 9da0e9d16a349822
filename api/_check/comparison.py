"""Compares a report with what onnxruntime does."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sympy import Symbol

from dimfuse._sizes import named_sizes
from dimfuse._text import counted
from dimfuse.report import Report
from dimfuse.shapes import dims
from dimfuse.shapes.from_onnx import ModelFile
from dimfuse.shapes.from_onnx.schemas import _type_name
from dimfuse.shapes.graph import Constraint

from .feeding import FILLS, made_up_inputs
from .probing import probed
from .runner import RefusalError, Runner
from .trials import trial_sizes


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of one run."""

    sizes: dict[str, int]
    summary: str
    differences: tuple[str, ...] = ()
    conclusive: bool = True


def check(model: ModelFile, report: Report, given: Mapping[str, int]) -> Iterator[Outcome]:
    """Run `model` at several sizes, which all have those in `given`."""
    trials = trial_sizes(report, named_sizes(report.dims, given))
    results = {name for node in model.proto.graph.node for name in node.output}
    tensors = [name for name, x in report.items() if name in results and x.shape is not None]
    with (
        TemporaryDirectory(prefix="dimfuse-") as scratch,
        closing(Runner(probed(model, tensors, (), Path(scratch)))) as runner,
    ):
        for sizes in trials:
            yield _outcome(runner, report, sizes)


def _outcome(runner: Runner, report: Report, sizes: Mapping[Symbol, int]) -> Outcome:
    named = {symbol.name: size for symbol, size in sizes.items()}
    if (assumption := _first_broken(report.assumptions, sizes)) is not None:
        return Outcome(named, f"not run: outside the assumption {assumption}", conclusive=False)
    broken, empty = _first_broken(report.constraints, sizes), 0 in sizes.values()
    try:
        shapes = _run(runner, report, sizes)
    except RefusalError as refusal:
        if broken is not None:
            return Outcome(named, f"both refuse: {dims.to_text(broken.condition)}")
        if empty:  # Its kernels refuse, or crash on, many empty tensors that the standard allows.
            return Outcome(named, f"onnxruntime fails on an empty input: {refusal}", conclusive=False)
        return Outcome(named, "differs", (f"the constraints hold, but onnxruntime refuses: {refusal}",))
    if broken is not None:
        difference = f"onnxruntime accepts these sizes, which break {broken}"
        return (
            Outcome(named, difference, conclusive=False)
            if empty
            else Outcome(named, "differs", (difference,))
        )
    differences = tuple(_differences(report, dict(sizes), shapes, runner.types))
    return Outcome(named, "differs" if differences else f"{counted(len(shapes), 'shape')} agree", differences)


def _run(runner: Runner, report: Report, sizes: Mapping[Symbol, int]) -> dict[str, Any]:
    """A refusal counts only if other values do not cure it."""
    refusals = []
    for fill in FILLS:
        try:
            return runner.shapes(made_up_inputs(report, sizes, fill))
        except RefusalError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _differences(
    report: Report, sizes: dict[Symbol, int], shapes: Mapping[str, Any], types: Mapping[str, str]
) -> Iterator[str]:
    for name, real in shapes.items():
        x = report[name]
        assert x.shape is not None and x.dtype is not None
        if types[name] != _type_name(x.dtype):
            yield f"{name} is {x}, but onnxruntime has {types[name]}"
        elif len(real) != len(x.shape):
            yield f"{name} is {x}, but onnxruntime has {list(real)}"
        else:
            for dim, size in zip(x.shape, real, strict=True):
                if dim.is_Symbol:
                    sizes.setdefault(dim, size)
            if all(dims.symbols_of(dim) <= sizes.keys() for dim in x.shape):
                claimed = [dims.evaluate(dim, sizes) for dim in x.shape]
                if claimed != list(real):
                    yield f"{name} is {x} = {claimed}, but onnxruntime has {list(real)}"


def _first_broken(conditions: tuple[Constraint, ...], sizes: Mapping[Symbol, int]) -> Constraint | None:
    decided = (x for x in conditions if dims.symbols_of(x.condition) <= sizes.keys())
    return next((x for x in decided if not dims.holds(x.condition, sizes)), None)
