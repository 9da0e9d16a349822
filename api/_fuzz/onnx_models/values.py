"""The results of random models against onnxruntime's. One compiled model serves several sizes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from random import Random
from typing import Any

import numpy as np
from onnx import ModelProto, parser, printer

from dimfuse._check.runner import RefusalError
from dimfuse._model.model import compile
from dimfuse._report.report import infer
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.errors import ShapeError
from dimfuse.testing import sample
from dimfuse.testing._choices import Choices, layout

from ..case import MismatchError, Setting, descend
from ..machines import Machine
from .geometry import random_geometry
from .layers import random_layers
from .oracle import runner_of
from .shrinking import model_script, smaller_models, smaller_trials
from .sizes import Trial, is_filled, random_trials
from .writer import input_shapes

_TOLERANCES = {"float32": 3e-4, "float16": 2e-2}  # Of the largest element. onnxruntime rounds too.
_LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class ValueCase:
    text: str
    sizes: tuple[Trial, ...]
    machine: Machine
    dtype: str = "float32"
    seed: int = 0  # Of the inputs' values.
    has_views: bool = False
    keeps_results: bool = False

    def check(self) -> list[str]:
        model = parser.parse_model(self.text)
        calls = [self._inputs(model, sizes, number) for number, sizes in enumerate(self.sizes)]
        if (expected := _by_onnxruntime(model, calls)) is None:
            return []
        if any((x == _LOWEST).any() for results in expected for x in results):
            return ["a window with only padding in it, which has no maximum"]
        kept = [x.name for x in model.graph.output[:1] if self.keeps_results]
        with self.machine.opened() as device:
            compiled = compile(model, device, dtype=self.dtype, keep_on_device=kept)
            # All calls come first, since a later one must not overwrite the results of an earlier one.
            results = [compiled(**inputs) for inputs in calls]
        for sizes, found, wanted in zip(self.sizes, results, expected, strict=True):
            for (name, got), want in zip(found.items(), wanted, strict=True):
                self._compare(f"at {sizes}, {name}", got, want, want.dtype if name not in kept else got.dtype)
        return [node.op_type for node in model.graph.node]

    def _inputs(self, model: ModelProto, sizes: Trial, number: int) -> dict[str, Array]:
        chance, inputs = Choices(Random(self.seed)), {}
        for name, shape in input_shapes(model, sizes).items():
            x = sample(shape, seed=self.seed + number + sum(name.encode())) / 2
            inputs[name] = layout(chance, x.ndim, broadcasts=False).copy_of(x) if self.has_views else x
        return inputs

    def _compare(self, label: str, got: Any, want: Array, dtype: Any) -> None:
        if got.shape != want.shape or got.dtype != dtype:
            raise MismatchError(f"{label} is {got.dtype}{got.shape}, but must be {dtype}{want.shape}")
        got, finite = np.asarray(got, np.float32), np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            raise MismatchError(f"{label} has {got[~finite]}, where {want[~finite]} must be")
        error = np.abs(got[finite] - want[finite]).max(initial=0)
        if not error <= (allowed := _TOLERANCES[self.dtype] * np.abs(want[finite]).max(initial=1)):
            raise MismatchError(f"{label} is off by {error:.3g}, where {allowed:.3g} is allowed")

    def shrunk(self, fails: Callable[["ValueCase"], bool]) -> "ValueCase":
        return descend(self, ValueCase._smaller, fails)

    def _smaller(self) -> Iterator["ValueCase"]:
        yield from (replace(self, text=text) for text in smaller_models(self.text))
        yield replace(self, dtype="float32")
        yield replace(self, has_views=False)
        yield replace(self, keeps_results=False)
        yield from (replace(self, machine=machine) for machine in self.machine.simpler())
        yield from (replace(self, sizes=sizes) for sizes in smaller_trials(self.sizes))

    def script(self) -> str:
        return model_script(self, Machine)


def _by_onnxruntime(model: ModelProto, calls: Sequence[Mapping[str, Array]]) -> list[list[Array]] | None:
    """None if it refuses them, or if the data makes a tensor empty: it skips its checks on those."""
    if (runner := runner_of(model)) is None:
        return None
    names, results = [x.name for x in model.graph.output], []
    try:
        for inputs in calls:
            if any(0 in shape for shape in runner.shapes(inputs).values()):
                return None
            results.append(list(runner.values(inputs, names).values()))
    except RefusalError:
        return None
    return results


def draw(chance: Random, setting: Setting) -> ValueCase:
    if chance.random() < 0.3:
        return layered_case(chance, setting.machine)
    # The CPU runs a model in a fraction of the time that building its kernels takes.
    return _geometric_case(chance, setting.machine if chance.random() < 0.3 else Machine("cpu"))


def layered_case(chance: Random, machine: Machine) -> ValueCase:
    """Routines, products, flow and the memory plan meet in it."""
    sides = (1, 2, 3, 5, 8, 17, *[33, 64, 70] * machine.is_gpu)
    text = printer.to_text(random_layers(chance, chance.randint(2, 5)))
    sizes = tuple(
        {"b": chance.randint(1, 3), "h": chance.choice(sides), "w": chance.choice(sides)}
        for _ in range(2 if machine.is_gpu else 1)
    )
    return ValueCase(
        text,
        sizes * (3 if machine.is_gpu else 1),  # Calls that repeat are replayed as a CUDA graph.
        machine.varied(chance),
        dtype=chance.choice(list(_TOLERANCES)),
        seed=chance.randrange(1000),
        has_views=chance.random() < 0.6,
        keeps_results=chance.random() < 0.3,
    )


def _geometric_case(chance: Random, machine: Machine) -> ValueCase:
    """Its slices, pads and windows are computed from sizes. A wrong offset shows in values alone."""
    sizes: tuple[Trial, ...] = ()
    with suppress(Exception):  # The check meets the same error, and then has a case to shrink.
        while not sizes:
            model = random_geometry(chance)
            with suppress(ShapeError):  # Whether rightly so is for the target "shapes" to say.
                sizes = tuple(islice(filter(partial(is_filled, infer(model)), random_trials(chance)), 3))
    return ValueCase(printer.to_text(model), sizes, machine.varied(chance), has_views=chance.random() < 0.3)
