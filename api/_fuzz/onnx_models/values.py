"""The results of models in which routines, products, flow and the memory plan meet, against onnxruntime's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
from onnx import ModelProto, parser, printer

from dimfuse._model.model import compile
from dimfuse.shapes.dtypes import Array
from dimfuse.testing import sample
from dimfuse.testing._arrays import layout
from dimfuse.testing._choices import Choices

from ..case import MismatchError, Setting, descend
from ..machines import Machine
from .layers import random_layers
from .shrinking import model_script, smaller_models, with_one_smaller
from .writer import input_shapes

_TOLERANCES = {"float32": 3e-4, "float16": 2e-2}  # Of the largest element. onnxruntime rounds too.


@dataclass(frozen=True)
class ValueCase:
    text: str
    sizes: Mapping[str, int]
    machine: Machine
    dtype: str = "float32"
    seed: int = 0  # Of the inputs' values.
    has_views: bool = False
    keeps_results: bool = False

    def check(self) -> list[str]:
        model, chance = parser.parse_model(self.text), Random(self.seed)
        shapes = input_shapes(model, self.sizes)
        inputs = {name: sample(shape, seed=self.seed + ord(name[0])) / 2 for name, shape in shapes.items()}
        if (expected := _by_onnxruntime(model, inputs)) is None:
            return []
        kept = [x.name for x in model.graph.output[:1] if self.keeps_results]
        if self.has_views:
            inputs = {k: layout(Choices(chance), 4, broadcasts=False).copy_of(x) for k, x in inputs.items()}
        with self.machine.opened() as device:
            results = compile(model, device, dtype=self.dtype, keep_on_device=kept)(**inputs)
        for (name, got), want in zip(results.items(), expected, strict=True):
            if got.shape != want.shape or (got.dtype != want.dtype and name not in kept):
                raise MismatchError(f"{name} is {got.dtype}{got.shape}, but must be {want.dtype}{want.shape}")
            error = np.abs(np.asarray(got, np.float32) - want).max()
            if not error <= (allowed := _TOLERANCES[self.dtype] * max(1, np.abs(want).max())):
                raise MismatchError(f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed")
        return [node.op_type for node in model.graph.node]

    def shrunk(self, fails: Callable[["ValueCase"], bool]) -> "ValueCase":
        return descend(self, ValueCase._smaller, fails)

    def _smaller(self) -> Iterator["ValueCase"]:
        yield from (replace(self, text=text) for text in smaller_models(self.text))
        yield replace(self, dtype="float32")
        yield replace(self, has_views=False)
        yield replace(self, keeps_results=False)
        yield from (replace(self, machine=machine) for machine in self.machine.simpler())
        yield from (replace(self, sizes=sizes) for sizes in with_one_smaller(self.sizes))

    def script(self) -> str:
        return model_script(self, Machine)


def _by_onnxruntime(model: ModelProto, inputs: Mapping[str, Array]) -> Any:
    """None if it refuses the model, as it may one that was shrunk."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, inputs)
    except Exception:  # Its errors have no common base.
        return None


def draw(chance: Random, setting: Setting) -> ValueCase:
    choices = (1, 2, 3, 5, 8, 17, *[33, 64, 70] * setting.machine.is_gpu)
    return ValueCase(
        text=printer.to_text(random_layers(chance, chance.randint(2, 5))),
        sizes={"b": chance.randint(1, 3), "h": chance.choice(choices), "w": chance.choice(choices)},
        machine=setting.machine.varied(chance),
        dtype=chance.choice(list(_TOLERANCES)),
        seed=chance.randrange(1000),
        has_views=chance.random() < 0.6,
        keeps_results=chance.random() < 0.3,
    )
